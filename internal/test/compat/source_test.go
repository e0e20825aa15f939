package compat

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"mcpgate/internal/test/assert"
)

// addSource adds what a binary cannot list. It follows imports from the mains,
// so that it leaves out test code and does not depend on where a package is.
func (f facts) addSource(t *testing.T, root string) {
	dirs := append(assert.OK(filepath.Glob(filepath.Join(root, "functions", "*")))(t), filepath.Join(root, "cmd", "mcpgate"))
	for i := 0; i < len(dirs); i++ {
		for _, path := range assert.OK(filepath.Glob(filepath.Join(dirs[i], "*.go")))(t) {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file := assert.OK(parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution))(t)
			for _, spec := range file.Imports {
				if dir, ours := strings.CutPrefix(literal(spec.Path), "mcpgate/"); ours && !slices.Contains(dirs, filepath.Join(root, dir)) {
					dirs = append(dirs, filepath.Join(root, dir))
				}
			}
			for node := range ast.Preorder(file) {
				f.addNode(file.Name.Name, node)
			}
		}
	}
}

var (
	eventType = regexp.MustCompile(`^[a-z_]+\.[a-z_]+$`)
	variable  = regexp.MustCompile(`^(MCPGATE_[A-Z_]+|NO_COLOR|BROWSER)$`)
)

// addNode takes as a refusal code each Code declared in package refusal. An event type is a dotted name
// that is declared in package event, or under a name with Event in it, or is given as a Type.
func (f facts) addNode(pkg string, node ast.Node) {
	switch node := node.(type) {
	case *ast.BasicLit:
		if variable.MatchString(literal(node)) {
			f.add("variable %s", literal(node))
		}
	case *ast.ValueSpec:
		for i, value := range node.Values {
			if pkg == "refusal" && identifier(node.Type) == "Code" {
				f.add("refusal %s", literal(value))
			} else if eventType.MatchString(literal(value)) && (pkg == "event" || strings.Contains(strings.ToLower(node.Names[i].Name), "event")) {
				f.add("event %s", literal(value))
			}
		}
	case *ast.KeyValueExpr:
		if identifier(node.Key) == "Type" && eventType.MatchString(literal(node.Value)) {
			f.add("event %s", literal(node.Value))
		}
	}
}

func literal(e ast.Expr) string {
	if l, ok := e.(*ast.BasicLit); ok && l.Kind == token.STRING {
		return l.Value[1 : len(l.Value)-1]
	}
	return ""
}

func identifier(e ast.Expr) string {
	if id, ok := e.(*ast.Ident); ok {
		return id.Name
	}
	return ""
}

// addTemplates adds the parameters and outputs of the CloudFormation templates.
func (f facts) addTemplates(t *testing.T, root string) {
	for _, path := range append(assert.OK(filepath.Glob(filepath.Join(root, "infra", "*.yaml")))(t), filepath.Join(root, "template.yaml")) {
		var template struct {
			Parameters map[string]struct {
				Type    string   `yaml:"Type"`
				Choices []string `yaml:"AllowedValues"`
				Default *string  `yaml:"Default"`
			} `yaml:"Parameters"`
			Outputs map[string]yaml.Node `yaml:"Outputs"`
		}
		assert.NoError(t, yaml.Unmarshal(assert.OK(os.ReadFile(path))(t), &template))
		subject := "template " + filepath.Base(path)
		f.add("%s: exists", subject)
		for name, parameter := range template.Parameters {
			f.add("%s parameter %s: %s", subject, name, parameter.Type)
			for _, choice := range parameter.Choices {
				f.add("%s parameter %s: may be %s", subject, name, choice)
			}
			if parameter.Default == nil {
				f.add("%s%s%s", subject, required, name)
			}
		}
		for name := range template.Outputs {
			f.add("%s output %s", subject, name)
		}
	}
}
