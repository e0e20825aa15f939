package scan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/charset"
)

// MaxFileBytes is the most that Read takes.
const MaxFileBytes = 256 << 20

var errNoList = errors.New("no tool list found: expected a tools/list reply or result, an array of tools, a map of server names to tools, or an SSE capture")

// ReadFile reads a saved tools/list. A list that names no server gets the file's name as its ID.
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
	server, err := toolList(id, data)
	if errors.Is(err, errNoList) {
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

// toolList returns the tools of a reply, a result or an array.
func toolList(id string, v jsontext.Value) (server Server, err error) {
	if server.ID = id; v.Kind() == '[' {
		server.Tools, err = wire.ParseArray(v)
		return server, err
	}
	members := object(v)
	if failure := members.Object("error"); has(failure, "code") {
		return server, fmt.Errorf("the saved reply is an error, so save it again: %s", safeClip(failure.Text("message"), 200))
	}
	if result := members.Get("result"); result.Kind() == '{' {
		members = object(result)
	} else if len(members) > 1 && !slices.ContainsFunc(members, func(m wire.Member) bool { return m.Value.Kind() != '[' }) {
		return server, errNoList // a map of servers, even if one is called "tools"
	}
	if tools := members.Get("tools"); tools.Kind() == '[' {
		server.Tools, err = wire.ParseArray(tools)
		server.Incomplete = members.Text("nextCursor") != ""
		return server, err
	}
	return server, errNoList
}

func readMap(members wire.Object) ([]Server, error) {
	if len(members) == 0 {
		return nil, errNoList
	}
	servers := make([]Server, len(members))
	for i, member := range members {
		var err error
		if servers[i], err = toolList(member.Name, member.Value); err != nil {
			return nil, fmt.Errorf("under \"%s\": %w", safeClip(member.Name, 100), err)
		}
	}
	return servers, nil
}

// readCapture joins the pages of tools in an event stream. Unlike a live stream,
// a capture may start with HTTP headers and lack its last blank line.
func readCapture(id, capture string) ([]Server, error) {
	server, found := Server{ID: id}, false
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
		if page, err := toolList(id, data); err == nil {
			server.Tools, server.Incomplete, found = append(server.Tools, page.Tools...), page.Incomplete, true
		} else if !errors.Is(err, errNoList) {
			return nil, err
		}
	}
	if !found {
		if first, _, _ := strings.Cut(capture, "\n"); strings.Contains(capture, `"inputSchema"`) {
			return nil, fmt.Errorf("the file starts with \"%s\", which is not JSON; remove what stands around the JSON", safeClip(first, 40))
		}
		return nil, errNoList
	}
	return []Server{server}, nil
}
