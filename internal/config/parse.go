package config

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"mcpgate/internal/config/file/tree"
)

// Parse reads and validates a YAML or JSON file. Its name is used only in the error, which is Problems.
func Parse(name string, data []byte, env Environment) (*Document, error) {
	root, err := tree.Read(data)
	if fault, ok := errors.AsType[*tree.Fault](err); ok {
		return nil, Problems{{File: name, Line: fault.Line, Column: fault.Column, Message: fault.Message, Suggestion: fault.Suggestion}}
	} else if err != nil {
		return nil, err
	}
	if root.Absent() {
		// A file cut short by a failed copy must not take every server away.
		return nil, Problems{{File: name, Line: 1, Message: "the file is empty", Suggestion: "start from `mcpgate init`, or write `servers: []` to configure nothing"}}
	}
	doc := &Document{}
	d := &decoder{positions: map[string]tree.Position{"": root.Position}, unread: map[string]bool{}}
	d.value(path{}, root, reflect.ValueOf(doc).Elem())
	for _, f := range append(check(doc, env), checkRuleNames(doc)...) {
		if !d.withinUnread(f.at.key) {
			d.findings = append(d.findings, f)
		}
	}
	if len(d.findings) > 0 {
		return nil, d.problems(name)
	}
	doc.normalize()
	return doc, nil
}

// withinUnread reports whether a value could not be decoded, which makes further complaints about it noise.
func (d *decoder) withinUnread(key string) bool {
	for ; key != ""; key = parentKey(key) {
		if d.unread[key] {
			return true
		}
	}
	return false
}

func parentKey(key string) string { return key[:strings.LastIndex(key, pathSeparator)] }

// position returns where a value stands, or for a missing one, where it should be added.
func (d *decoder) position(key string) tree.Position {
	for ; ; key = parentKey(key) {
		if at, ok := d.positions[key]; ok {
			return at
		}
	}
}

func (d *decoder) problems(file string) Problems {
	problems := make(Problems, len(d.findings))
	for i, f := range d.findings {
		at := d.position(f.at.key)
		problems[i] = Problem{file, at.Line, at.Column, f.at.label, f.message, f.suggestion, f.nearest}
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return problems
}
