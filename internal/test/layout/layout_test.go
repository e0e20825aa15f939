// Package layout holds the source tree to the table of parts in docs/architecture.md.
package layout

import (
	"errors"
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
)

const root = "../../../"

// imports maps each package of the module to those that it imports, tests aside.
func imports(t *testing.T) map[string][]string {
	found := map[string][]string{}
	for _, top := range []string{"internal", "functions"} {
		err := fs.WalkDir(os.DirFS(root), top, func(dir string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			if entry.Name() == "testdata" {
				return fs.SkipDir
			}
			context := build.Default
			context.BuildTags = []string{"interop"}
			p, err := context.ImportDir(filepath.Join(root, dir), 0)
			if _, empty := errors.AsType[*build.NoGoError](err); empty {
				return nil
			}
			found["mcpgate/"+dir] = p.Imports
			return err
		})
		assert.NoError(t, err)
	}
	return found
}

func TestEveryPackageHasAPlaceAndImportsPointDown(t *testing.T) {
	page, err := os.ReadFile(root + "docs/architecture.md")
	assert.NoError(t, err)
	rows := regexp.MustCompile("(?m)^\\| `(\\w+)/` \\|(.*)").FindAllStringSubmatch(string(page), -1)
	// place returns a package's row, or -1. A row names the folders in its part, but for the helpers of their tests.
	place := func(path string) int {
		part, rest, _ := strings.Cut(path, "/")
		folder, _, _ := strings.Cut(rest, "/")
		return slices.IndexFunc(rows, func(row []string) bool {
			return row[1] == part && (folder == "" || strings.HasSuffix(folder, "test") || strings.Contains(row[2], "`"+folder+"`"))
		})
	}
	for from, list := range imports(t) {
		from, internal := strings.CutPrefix(from, "mcpgate/internal/")
		if internal && place(from) < 0 {
			t.Errorf("%s has no place in the table of docs/architecture.md", from)
		}
		for _, to := range list {
			if to, ok := strings.CutPrefix(to, "mcpgate/internal/"); ok && internal && place(to) >= 0 && place(to) < place(from) {
				t.Errorf("%s imports %s, which is above it", from, to)
			}
		}
	}
}

func TestAFunctionImportsOnlyItsOwnParts(t *testing.T) {
	const admin, gateway, files = "mcpgate/internal/admin", "mcpgate/internal/gateway", "mcpgate/internal/config/file"
	all := imports(t)
	for function, foreign := range map[string][]string{
		"admin":     {gateway},
		"gateway":   {admin, files, "yaml"},
		"health":    {admin, gateway, files, "yaml"},
		"discovery": {admin, gateway, files, "yaml"},
		"seal":      {admin, gateway, files, "yaml"},
	} {
		reached := []string{"mcpgate/functions/" + function}
		for i := 0; i < len(reached); i++ {
			for _, path := range all[reached[i]] {
				if slices.ContainsFunc(foreign, func(name string) bool { return strings.Contains(path, name) }) {
					t.Errorf("the %s function imports %s, through %s", function, path, reached[i])
				} else if !slices.Contains(reached, path) {
					reached = append(reached, path)
				}
			}
		}
		if len(reached) == 1 {
			t.Errorf("there is no %s function", function)
		}
	}
}
