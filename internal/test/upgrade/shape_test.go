package upgrade

import (
	"bytes"
	"compress/gzip"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/test/assert"
)

var addFlag = flag.String("add", "", "store today's set as testdata/`NAME`.jsonl; the newest name must sort last")

// inherited is a kind that is still read, and no longer begun. TestAReleasesWorkflowGoesOn reads each of its fields.
const inherited = "workflow#"

// The same use that made a set is made again. A field that is no longer written was dropped or renamed,
// and so what old stores hold in it is no longer read.
func TestNoFieldIsDropped(t *testing.T) {
	today, kinds := makeSet(t), storedKinds(t)
	if *addFlag != "" {
		file := assert.OK(os.OpenFile(filepath.Join("testdata", *addFlag+".jsonl"), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644))(t)
		assert.OK(file.Write(today.encode()))(t)
		assert.NoError(t, file.Close())
	}
	written := today.fields(t, kinds)
	eachSet(t, func(t *testing.T, s set) {
		for _, field := range slices.Sorted(maps.Keys(s.fields(t, kinds))) {
			if !written[field] && !strings.HasPrefix(field, "state/"+inherited) {
				t.Errorf("the set holds %s, which is no longer written", field)
			}
		}
	})
}

func TestNewestSetHasEveryKind(t *testing.T) {
	const remedy = "have makeSet store one, and add a set with -add"
	newest := readSet(t, slices.Max(setPaths(t)))
	kinds := storedKinds(t)
	for _, kind := range kinds {
		if kind != inherited && !slices.ContainsFunc(newest.items, func(i item) bool { return kindOf(i, kinds) == kind && i.Format == store.Format }) {
			t.Errorf("the newest set has no item of format %d in %s; %s", store.Format, kind, remedy)
		}
	}
	for _, i := range newest.items {
		if kindOf(i, kinds) == "" {
			t.Errorf("the set has the partition %s, which no code names", i.Partition)
		}
	}
}

// kindOf returns the longest of the kinds that starts the item's partition.
func kindOf(i item, kinds []string) (longest string) {
	for _, kind := range kinds {
		if (i.Partition == kind || strings.HasSuffix(kind, "#") && strings.HasPrefix(i.Partition, kind)) && len(kind) > len(longest) {
			longest = kind
		}
	}
	return longest
}

// fields returns the path and JSON type of each value in the set, under its table and kind.
func (s set) fields(t *testing.T, kinds []string) map[string]bool {
	fields := map[string]bool{}
	var walk func(path string, value []byte)
	walk = func(path string, value []byte) {
		if members, err := wire.ParseObject(value); err == nil {
			for _, member := range members {
				if strings.HasSuffix(path, ".bucket.servers") { // These names are data, and each has only the counts that are not zero.
					member.Name = "*"
				}
				member.Name, _, _ = strings.Cut(member.Name, "127.0.0.1:") // The issuer has another port each time.
				walk(path+"."+member.Name, member.Value)
			}
		} else if elements, err := wire.ParseArray(value); err == nil {
			for _, element := range elements {
				walk(path+"[]", element)
			}
		} else if bytes.HasPrefix(value, []byte(`"`)) {
			path += " as text"
		}
		fields[path] = true
	}
	for _, i := range s.items {
		value := []byte(i.JSON)
		if kindOf(i, kinds) == "blob#" && value == nil { // A catalog's parts are not compressed.
			value = assert.OK(io.ReadAll(assert.OK(gzip.NewReader(bytes.NewReader(i.Binary)))(t)))(t)
		}
		walk(i.Table+"/"+kindOf(i, kinds), value)
	}
	return fields
}

// storedKinds reads from the source how partitions begin, so that a new kind of item cannot go unnoticed.
// It takes the strings in whatever is given as a Partition, or is declared with "partition" in its name.
func storedKinds(t *testing.T) (kinds []string) {
	assert.NoError(t, filepath.WalkDir("../..", func(dir string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && !strings.HasSuffix(dir, "test") && entry.Name() != "dynamo" { // which names an attribute so
			kinds = append(kinds, partitionsIn(t, dir)...)
		}
		return err
	}))
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

func partitionsIn(t *testing.T, dir string) (starts []string) {
	var sources []ast.Node
	declared := map[string]ast.Node{}
	declare := func(name string, node ast.Node) {
		if declared[name] = node; strings.Contains(strings.ToLower(name), "partition") {
			sources = append(sources, node)
		}
	}
	for _, path := range assert.OK(filepath.Glob(filepath.Join(dir, "*.go")))(t) {
		text := assert.OK(os.ReadFile(path))(t)
		if strings.HasSuffix(path, "_test.go") || !bytes.Contains(text, []byte("store")) && !bytes.Contains(text, []byte("Partition")) {
			continue
		}
		ast.Inspect(assert.OK(parser.ParseFile(token.NewFileSet(), path, text, parser.SkipObjectResolution))(t), func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				declare(node.Name.Name, node)
			case *ast.ValueSpec:
				if len(node.Values) == 1 {
					declare(node.Names[0].Name, node.Values[0])
				}
			case *ast.KeyValueExpr:
				if key, ok := node.Key.(*ast.Ident); ok && key.Name == "Partition" {
					sources = append(sources, node.Value)
				}
			}
			return true
		})
	}
	for _, source := range sources {
		if name, ok := source.(*ast.Ident); ok && declared[name.Name] != nil {
			source = declared[name.Name]
		}
		for node := range ast.Preorder(source) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				// A string of no letters is a separator, or a stand-in for a check.
				if start, _, _ := strings.Cut(assert.OK(strconv.Unquote(literal.Value))(t), "%"); strings.ToUpper(start) != start {
					starts = append(starts, start)
				}
			}
		}
	}
	return starts
}
