// Package layout holds the source tree to the table of parts in docs/architecture.md, and checks the links to and within the docs.
package layout

import (
	"errors"
	"go/build"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
)

const root = "../../../"

// A graph maps each package's folder to what the package imports, tests aside. The module's own are given as folders too.
type graph map[string][]string

func readGraph(t *testing.T) graph {
	found, context := graph{}, build.Default
	context.BuildTags = []string{"interop"}
	assert.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if entry.Name() == "testdata" || dir != "." && entry.Name()[0] == '.' {
			return fs.SkipDir
		}
		p, err := context.ImportDir(root+dir, 0)
		if _, empty := errors.AsType[*build.NoGoError](err); empty {
			return nil
		}
		found[dir] = []string{}
		for _, imported := range p.Imports {
			found[dir] = append(found[dir], strings.TrimPrefix(imported, "mcpgate/"))
		}
		return err
	}))
	return found
}

// reach returns the packages and all that they import, directly or not.
func (g graph) reach(packages ...string) []string {
	for i := 0; i < len(packages); i++ {
		for _, imported := range g[packages[i]] {
			if !slices.Contains(packages, imported) {
				packages = append(packages, imported)
			}
		}
	}
	return packages
}

func TestEveryPackageHasAPlaceAndImportsPointDown(t *testing.T) {
	g, page := readGraph(t), assert.OK(os.ReadFile(root+"docs/architecture.md"))(t)
	rows := regexp.MustCompile("(?m)^\\| `(\\w+)/` \\|(.*)").FindAllStringSubmatch(string(page), -1)
	row := func(dir string) int {
		return slices.IndexFunc(rows, func(row []string) bool { return strings.HasPrefix(dir+"/", "internal/"+row[1]+"/") })
	}
	mains := append(assert.Must(fs.Glob(os.DirFS(root), "functions/*")), "cmd/mcpgate")
	product := g.reach(mains...)

	for dir, imports := range g {
		forTests := strings.HasPrefix(dir, "internal/test/") || strings.HasSuffix(dir, "test")
		at, name := row(dir), path.Base(dir)
		switch {
		case slices.Contains(mains, dir):
		case at < 0, !forTests && name != rows[at][1] && !strings.Contains(rows[at][2], "`"+name+"`"):
			t.Errorf("%s has no place in the table of docs/architecture.md", dir)
		case forTests && slices.Contains(product, dir):
			t.Errorf("%s is for tests, and the product imports it", dir)
		}
		for _, imported := range imports {
			if above := row(imported); above >= 0 && above < at {
				t.Errorf("%s imports %s, which is above it", dir, imported)
			}
		}
	}
}

func TestAFunctionImportsOnlyItsOwnParts(t *testing.T) {
	const admin, gateway, yaml, openAPI = "internal/admin", "internal/gateway", "go.yaml.in/yaml", "github.com/getkin/kin-openapi"
	const s3 = "github.com/aws/aws-sdk-go-v2/service/s3"
	g := readGraph(t)
	for function, own := range map[string][]string{
		"admin": {admin, yaml, openAPI}, "gateway": {gateway}, "auth": nil, "health": nil, "discovery": {yaml, openAPI}, "seal": {s3},
	} {
		reached := g.reach("functions/" + function)
		for _, part := range []string{admin, gateway, yaml, openAPI, s3} {
			at := slices.IndexFunc(reached, func(p string) bool { return strings.HasPrefix(p, part) })
			if want := slices.Contains(own, part); (at >= 0) != want {
				t.Errorf("the %s function imports %s: got %v, want %v. See: go list -deps ./functions/%[1]s", function, part, !want, want)
			}
		}
	}
}
