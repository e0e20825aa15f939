package scan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/charset"
	"mcpgate/internal/upstream/catalog"
)

// MaxFileBytes is the most that Read takes.
const MaxFileBytes = 256 << 20

var errNoList = errors.New("no tool list found: expected a reply or result that lists tools, prompts or resources, an array of tools, a map of server names to those, or an SSE capture")

// ReadFile reads saved lists. A list that names no server gets the file's name as its ID.
func ReadFile(path string) ([]Server, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	servers, err := Read(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return servers, nil
}

// Read is ReadFile for a stream. A list that names no server gets the ID id.
func Read(id string, r io.Reader) ([]Server, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("larger than %d MiB: scan it in parts", MaxFileBytes>>20)
	}
	if data, err = charset.ToUTF8(data); err != nil {
		return nil, err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("the file holds a NUL character; save it as UTF-8")
	}
	if kind := jsontext.Value(data).Kind(); kind != '{' && kind != '[' {
		return readCapture(id, string(bytes.TrimSpace(data)))
	}
	if err := checkJSON(data); err != nil {
		return nil, err
	}
	data = bytes.TrimSpace(data)
	server := Server{ID: id, Foreign: true}
	if err := server.addPage(data, lastPages{}); errors.Is(err, errNoList) {
		return readMap(object(data))
	} else if err != nil {
		return nil, err
	}
	return []Server{server}, nil
}

func checkJSON(data []byte) error {
	var value jsontext.Value
	err := wire.Unmarshal(data, &value)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(data[:min(int(syntax.ByteOffset), len(data))], []byte("\n"))
		return fmt.Errorf("not valid JSON, on its line %d: %s", line, safeClip(syntax.Err.Error(), 300))
	}
	return err
}

// lastPages says, for each list that was found, whether its latest page names a next one.
type lastPages map[catalog.Type]bool

// addPage adds the lists of a reply or a result, or an array of tools.
func (s *Server) addPage(v jsontext.Value, more lastPages) error {
	if v.Kind() == '[' {
		s.Add(catalog.Tool, array(v)...)
		return nil
	}
	members := object(v)
	if failure := members.Object("error"); has(failure, "code") {
		return fmt.Errorf("the saved reply is an error, so save it again: %s", safeClip(failure.Text("message"), 200))
	}
	if result := members.Get("result"); result.Kind() == '{' {
		members = object(result)
	} else if isMapOfArrays(members) {
		return errNoList
	}
	err := errNoList
	for _, list := range Lists {
		if entries := members.Get(list.Field); entries.Kind() == '[' {
			s.Add(list.Type, array(entries)...)
			more[list.Type], err = members.Text("nextCursor") != "", nil
		}
	}
	s.Incomplete = slices.Contains(slices.Collect(maps.Values(more)), true)
	return err
}

// isMapOfArrays tells servers' arrays of tools from one server's lists, even if a server is called "tools" or "prompts".
func isMapOfArrays(members wire.Object) bool {
	isServer := func(m wire.Member) bool {
		at := slices.IndexFunc(Lists, func(list List) bool { return list.Field == m.Name })
		return at < 0 || Lists[at].Type != catalog.Tool && slices.ContainsFunc(array(m.Value), isTool)
	}
	return !slices.ContainsFunc(members, func(m wire.Member) bool { return m.Value.Kind() != '[' }) && slices.ContainsFunc(members, isServer)
}

func isTool(definition jsontext.Value) bool { return has(object(definition), "inputSchema") }

func readMap(members wire.Object) ([]Server, error) {
	if len(members) == 0 {
		return nil, errNoList
	}
	servers := make([]Server, len(members))
	for i, member := range members {
		servers[i] = Server{ID: member.Name, Foreign: true}
		if err := servers[i].addPage(member.Value, lastPages{}); err != nil {
			return nil, fmt.Errorf("under \"%s\": %w", safeClip(member.Name, 100), err)
		}
	}
	return servers, nil
}

// readCapture joins the pages in an event stream. Unlike a live stream,
// a capture may start with HTTP headers and lack its last blank line.
func readCapture(id, capture string) ([]Server, error) {
	server, more := Server{ID: id, Foreign: true}, lastPages{}
	capture = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(capture)
	for event := range strings.SplitSeq(capture, "\n\n") {
		var data []byte
		for line := range strings.Lines(event) {
			if rest, ok := strings.CutPrefix(line, "data:"); ok {
				data = append(data, rest...)
			}
		}
		if data = bytes.TrimSpace(data); !bytes.HasPrefix(data, []byte("{")) {
			continue
		}
		if err := checkJSON(data); err != nil {
			return nil, err
		}
		if err := server.addPage(data, more); err != nil && !errors.Is(err, errNoList) {
			return nil, err
		}
	}
	if len(more) == 0 {
		if first, _, _ := strings.Cut(capture, "\n"); strings.Contains(capture, `"inputSchema"`) {
			return nil, fmt.Errorf("the file starts with \"%s\", which is not JSON; remove what stands around the JSON", safeClip(first, 40))
		}
		return nil, errNoList
	}
	return []Server{server}, nil
}
