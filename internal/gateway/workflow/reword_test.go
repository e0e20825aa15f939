package workflow

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
)

// Any refusal can become a step's, so a new wording must not slip past reword.
func TestNoRefusalMisleadsInAWorkflow(t *testing.T) {
	misleads := regexp.MustCompile(`(?i)nothing was (sent|changed)|correct (them|the arguments)|([.,] |and )call again|calling again|do not repeat|(then|you) repeat|repeat(ing)? (it|the call) (once|will)|new run`)
	// These answer no step, or word a step's refusal themselves.
	elsewhere := regexp.MustCompile(`_test\.go$|gateway/(broker|builtin|endpoint|workflow)/|approval/(request|workflow|hint)\.go|policy/execution/`)
	found := 0
	for _, root := range []string{"../../gateway", "../../policy", "../../upstream"} {
		assert.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" || elsewhere.MatchString(filepath.ToSlash(path)) {
				return err
			}
			for node := range ast.Preorder(assert.OK(parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution))(t)) {
				literal, ok := node.(*ast.BasicLit)
				if !ok || literal.Kind != token.STRING || !misleads.MatchString(literal.Value) {
					continue
				}
				found++
				if told := reword(assert.OK(strconv.Unquote(literal.Value))(t), true); misleads.MatchString(told) {
					t.Errorf("%s: a workflow's caller would be told %q", path, strings.TrimSpace(told))
				}
			}
			return nil
		}))
	}
	if found == 0 {
		t.Error("no refusal was found")
	}
}
