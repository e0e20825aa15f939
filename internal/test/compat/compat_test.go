package compat

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/cli"
	"mcpgate/internal/test/assert"
)

var (
	recordFlag   = flag.String("record", "", "record the interface of -checkout as testdata/`RELEASE`.txt")
	checkoutFlag = flag.String("checkout", "", "the absolute `PATH` of the release's source, with bin/mcpgate built")
)

// asProgram, when set, makes the test binary today's mcpgate. That saves a second build.
const asProgram = "COMPAT_RUN_MCPGATE"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(cli.Main())
	}
	m.Run()
}

func TestEveryReleasedInterfaceIsKept(t *testing.T) {
	if *recordFlag != "" {
		record(t, *checkoutFlag, filepath.Join("testdata", *recordFlag+".txt"))
	}
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("testdata has no record")
	}
	today := facts{}
	today.extract(t, assert.OK(os.Executable())(t), moduleRoot(t))
	stopped := t.Failed()
	for _, path := range paths {
		released := facts{}
		for line := range strings.Lines(string(assert.OK(os.ReadFile(path))(t))) {
			released[strings.TrimSpace(line)] = true
		}
		if stopped { // The tour stopped, and has said where. What it did not reach is not known to be gone.
			maps.DeleteFunc(released, func(fact string, _ bool) bool { return fromTour.MatchString(fact) })
		}
		for _, problem := range today.breaks(released) {
			t.Errorf("%s: %s", filepath.Base(path), problem)
		}
	}
}

func record(t *testing.T, checkout, path string) {
	f := facts{}
	f.extract(t, filepath.Join(checkout, "bin", "mcpgate"), checkout)
	for fact := range f {
		if command, ok := strings.CutSuffix(fact, " --json: switch"); ok {
			if command = strings.TrimPrefix(command, "flag "); f.about("json "+command) == nil {
				t.Errorf("the tour does not run `%s --json`", command)
			}
		}
	}
	if t.Failed() {
		t.FailNow()
	}
	file := assert.OK(os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644))(t)
	assert.OK(fmt.Fprintln(file, strings.Join(slices.Sorted(maps.Keys(f)), "\n")))(t)
	assert.NoError(t, file.Close())
}

// facts are lines of the form "KIND NAME" or "KIND NAME: PROPERTY". Each type or choice
// is a line of its own, so whatever widens the interface only adds lines.
type facts map[string]bool

func (f facts) add(format string, args ...any) { f[fmt.Sprintf(format, args...)] = true }

// extract adds the interface of a binary, and of the source that it was built from.
func (f facts) extract(t *testing.T, binary, root string) {
	p := &program{t: t, binary: binary, dir: t.TempDir(), facts: f}
	f.addSource(t, root)
	f.addTemplates(t, root)
	p.addCommand(nil)
	schema, _ := p.run("schema")
	p.addInput("config ", p.decode(schema), p.decode(schema))
	stub, upstream := p.startStub()
	p.serve()
	p.addAdminAPI()
	t.Run("tour", func(t *testing.T) {
		p.t = t
		p.tour(stub, upstream)
	})
}

var fromTour = regexp.MustCompile(`^(json|csv|mcp|tool|route|cookie) `)

// required marks the one kind of fact that may go, and may not be added to what was released.
const required = ": requires "

// breaks returns the ways in which f would fail a user of the released interface.
func (f facts) breaks(released facts) (problems []string) {
	for fact := range released {
		if !f[fact] && !strings.Contains(fact, required) {
			subject, _, _ := strings.Cut(fact, ": ")
			problem := "gone: " + fact
			if now := f.about(subject); now != nil {
				problem += " (it has: " + strings.Join(now, ", ") + ")"
			}
			problems = append(problems, problem)
		}
	}
	for fact := range f {
		if subject, _, ok := strings.Cut(fact, required); ok && !released[fact] && released.about(subject) != nil {
			problems = append(problems, "newly required: "+fact)
		}
	}
	slices.Sort(problems)
	return problems
}

// about returns the properties of a subject.
func (f facts) about(subject string) (properties []string) {
	for fact := range f {
		if property, ok := strings.CutPrefix(fact, subject+": "); ok {
			properties = append(properties, property)
		}
	}
	slices.Sort(properties)
	return properties
}

func TestOnlyBreaksAreReported(t *testing.T) {
	parse := func(lines ...string) facts {
		f := facts{}
		for _, line := range lines {
			f[line] = true
		}
		return f
	}
	released := parse("refusal timeout", "config .a: object", "config .a: requires id", "config .a.n: integer", "config .b: is x")
	today := parse("refusal filtered", "config .a: object", "config .a: requires url", "config .a.n: string",
		"config .b: is x", "config .b: is y", "config .c: object", "config .c: requires id")
	want := []string{"gone: config .a.n: integer (it has: string)", "gone: refusal timeout", "newly required: config .a: requires url"}
	assert.Equal(t, today.breaks(released), want)
}

func moduleRoot(t *testing.T) string {
	for dir := assert.OK(os.Getwd())(t); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("no go.mod is above this package")
	return ""
}
