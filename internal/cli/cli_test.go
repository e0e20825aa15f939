package cli

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/test/assert"
)

func newRoot() *cobra.Command {
	root := (&cli{out: &terminal.Writer{}, notes: &terminal.Writer{}}).root()
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	return root
}

func leaves(cmd *cobra.Command) (found []*cobra.Command) {
	if !cmd.HasSubCommands() {
		return []*cobra.Command{cmd}
	}
	for _, sub := range cmd.Commands() {
		if sub.Name() != "completion" && sub.Name() != "help" {
			found = append(found, leaves(sub)...)
		}
	}
	return found
}

// texts returns the files under a directory that have one of the extensions, by path.
func texts(t *testing.T, dir string, extensions ...string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "node_modules" || path != dir && strings.HasPrefix(entry.Name(), ".")) {
			return filepath.SkipDir
		}
		if err != nil || !slices.Contains(extensions, filepath.Ext(path)) || strings.HasSuffix(path, "_test.go") {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	})
	assert.NoError(t, err)
	return files
}

func TestEveryCommandHasAnExampleAndAScript(t *testing.T) {
	scripts := ""
	for _, script := range texts(t, "testdata", ".txtar") {
		scripts += script
	}
	for _, cmd := range leaves(newRoot()) {
		path := cmd.CommandPath()
		if !strings.Contains(cmd.Example, path) {
			t.Errorf("%s has no example", path)
		}
		if !regexp.MustCompile(`(?m)^(exits \d |exec .*)?` + path + `\b`).MatchString(scripts) {
			t.Errorf("no script runs %s", path)
		}
		if cmd.Name() == "list" && cmd.Flag("json") == nil {
			t.Errorf("%s lacks --json", path)
		}
	}
}

// A mention is in backquotes or a page's code element, or in the manual starts a line of a block.
var (
	mention     = regexp.MustCompile("(?:`|<code>)mcpgate ([a-z][^`<\n\"#|>]*)")
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	commandLine = regexp.MustCompile(`(?m)^\s*mcpgate ([a-z][^#|>\n]*)`)
	suggestion  = regexp.MustCompile(`c\.next\(.*?", "([a-z][^"]*)"`)
)

// TestEveryMentionedCommandExists holds the manual, the console, error messages, hints and examples to the real commands and flags.
func TestEveryMentionedCommandExists(t *testing.T) {
	root, checked := newRoot(), 0
	check := func(place string, pattern *regexp.Regexp, text string) {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			checked++
			cmd, rest, _ := root.Find(strings.Fields(match[1]))
			if len(rest) > 0 && cmd.HasSubCommands() && regexp.MustCompile(`^[a-z]`).MatchString(rest[0]) {
				t.Errorf("%s: no command in %q", place, match[0])
			}
			for _, flag := range regexp.MustCompile(` --([a-z0-9-]+)`).FindAllStringSubmatch(match[1], -1) {
				if cmd.Flag(flag[1]) == nil && flag[1] != "help" {
					t.Errorf("%s: no flag --%s in %q", place, flag[1], match[0])
				}
			}
		}
	}
	for path, text := range texts(t, "../..", ".md", ".go", ".html", ".yaml") {
		check(path, mention, text)
		check(path, suggestion, text)
		check(path, commandLine, strings.Join(codeBlock.FindAllString(text, -1), "\n"))
	}
	for _, cmd := range leaves(root) {
		check("the help of "+cmd.CommandPath(), commandLine, cmd.Example)
	}
	if checked < 200 {
		t.Errorf("only %d mentions were found", checked)
	}
}

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("CET", 3600))
	for _, test := range []struct {
		text string
		end  bool
		want string // in UTC, or empty for an error
	}{
		{"2h", false, "2026-03-10T09:00:00Z"},
		{"7 days ago", false, "2026-03-03T11:00:00Z"},
		{"2026-01-31", false, "2026-01-30T23:00:00Z"},
		{"2026-01-31", true, "2026-01-31T22:59:59Z"},
		{"2026-01-31 09:30", true, "2026-01-31T08:30:59Z"},
		{"2026-01-31T09:00:00.5-05:00", false, "2026-01-31T14:00:00Z"},
		{"2026-01-31 09:00:00 CET", false, "2026-01-31T08:00:00Z"},
		{"2026-01-31 09:00:00 UTC", false, "2026-01-31T09:00:00Z"},
		{"2026-01-31 09:00:00 PST", false, ""},
		{"01/02/2026", false, ""},
		{"2026", false, ""},
	} {
		got, err := parseTime(test.text, now, test.end)
		if spelt := when(err == nil, got.UTC().Format(time.RFC3339)); spelt != test.want {
			t.Errorf("%q: got %q (%v), want %q", test.text, spelt, err, test.want)
		}
	}
}
