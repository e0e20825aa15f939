package content

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

var ownKeyCases = [][2]string{
	{`{"_meta":{"mcpgate/error":{"code":"x"}}}`, `{"_meta":{}}`},
	{`{"_meta":{ "mcpgate/a":1 , "mcpgate/b":2 , "k":1.0 , "mcpgate/c":[], "l":2 }}`, `{"_meta":{"k":1.0, "l":2 }}`},
	{`{"_META":{"MCPGate/Error":1},"_meta":{"mcpgate\/error":1}}`, `{"_META":{},"_meta":{}}`},
	{`{"\u005fmeta":{"\u004dcpgate/error":1}}`, `{"\u005fmeta":{}}`},
	{`{"_meta":{"mcpgate\u002Ferror":1}}`, `{"_meta":{}}`},
	{`[{"result":{"content":[{"resource":{"_meta":{"mcpgate/x":1}}}]}}]`, `[{"result":{"content":[{"resource":{"_meta":{}}}]}}]`},
	{`{"error":{"data":{"mcpgate/error":1,"why":2}}}`, `{"error":{"data":{"why":2}}}`},
	{`{"inputRequeſts":{"mcpgate/authorize":{},"inputSchema":{"_meta":{"mcpgate/x":1}}}}`, `{"inputRequeſts":{"inputSchema":{"_meta":{}}}}`},
	{`{"structuredContent":{"_meta":{"mcpgate/run":"data"}}}`, ""},
	{`{"mcpgate/file.go":"\"_meta\":{\"mcpgate/x\":1}","_meta":{"not-mcpgate/x":1,"k":"mcpgate/x"}}`, ""},
	{`{"_meta":{"mcpgate/error":1`, ""},
}

func TestWithoutOwnKeys(t *testing.T) {
	for _, c := range ownKeyCases {
		if got := string(WithoutOwnKeys([]byte(c[0]))); got != c[1] && (c[1] != "" || got != c[0]) {
			t.Errorf("%s became %s", c[0], got)
		}
	}
}

func cleanReply() []byte {
	return TextResult(strings.Repeat("See <https://example.com/a/b> for \"more\", and then read on.\n", 1700)).JSON()
}

func TestACleanMessageIsNotCopied(t *testing.T) {
	reply := cleanReply()
	if allocations := testing.AllocsPerRun(5, func() { WithoutOwnKeys(reply) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzWithoutOwnKeys(f *testing.F) {
	for _, c := range ownKeyCases {
		f.Add([]byte(c[0]))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		got := jsontext.Value(WithoutOwnKeys(message))
		if !jsontext.Value(message).IsValid(jsontext.AllowDuplicateNames(true)) {
			return
		}
		if !got.IsValid(jsontext.AllowDuplicateNames(true)) {
			t.Fatalf("%s became %s", message, got)
		}
		object, _ := wire.ParseObject(got)
		for _, m := range object.Object("_meta") {
			if strings.HasPrefix(wire.FoldName(m.Name), OwnPrefix) {
				t.Fatalf("%s became %s", message, got)
			}
		}
	})
}

func BenchmarkClean100KB(b *testing.B) {
	reply := cleanReply()
	for b.Loop() {
		WithoutOwnKeys(reply)
	}
}
