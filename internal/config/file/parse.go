// Package file reads and writes the configuration as YAML or JSON, and describes it as a JSON Schema.
package file

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file/tree"
)

// Parse reads and validates a YAML or JSON file, which may be in gzip. Its name is used only in the error, which is Problems.
func Parse(name string, data []byte, env config.Environment) (*config.Document, error) {
	root, err := read(data)
	if invalid, ok := errors.AsType[*tree.Error](err); ok {
		return nil, config.Problems{{File: name, Line: invalid.Line, Column: invalid.Column, Message: invalid.Message, Suggestion: invalid.Suggestion}}
	} else if err != nil {
		return nil, err
	}
	if root.Absent() {
		// A file cut short by a failed copy must not take every server away.
		return nil, config.Problems{{File: name, Line: 1, Message: "the file is empty", Suggestion: "start from `mcpgate init`, or write `servers: []` to configure nothing"}}
	}
	doc := &config.Document{}
	d := &decoder{positions: map[config.PathKey]tree.Position{"": root.Position}, undecoded: map[config.PathKey]bool{}}
	d.value(config.Path{}, root, reflect.ValueOf(doc).Elem())
	for _, f := range config.CheckFile(doc, env) {
		if !d.withinUndecoded(f.At.Key) {
			d.findings = append(d.findings, f)
		}
	}
	if len(d.findings) > 0 {
		return nil, d.problems(name)
	}
	doc.Normalize()
	return doc, nil
}

// withinUndecoded reports whether a value could not be decoded, which makes further complaints about it noise.
func (d *decoder) withinUndecoded(key config.PathKey) bool {
	for ; key != ""; key, _ = key.Parent() {
		if d.undecoded[key] {
			return true
		}
	}
	return false
}

// position returns where a value is written, or for a missing one, where it should be added.
func (d *decoder) position(key config.PathKey) tree.Position {
	for ; ; key, _ = key.Parent() {
		if at, ok := d.positions[key]; ok {
			return at
		}
	}
}

func (d *decoder) problems(name string) config.Problems {
	problems := make(config.Problems, len(d.findings))
	for i, f := range d.findings {
		at := d.position(f.At.Key)
		problems[i] = config.Problem{File: name, Line: at.Line, Column: at.Column, Path: f.At.Label, Message: f.Message, Suggestion: f.Suggestion, Nearest: f.Nearest}
	}
	slices.SortStableFunc(problems, func(a, b config.Problem) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return problems
}
