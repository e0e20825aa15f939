package cli

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// guide WORDS [OLD NEW]... takes the block of docs/guide.md that has the words, and replaces its placeholders.
// It prints YAML, and runs commands. Each must print what follows an arrow in its comment, where … is any text.
func guide(ts *testscript.TestScript, _ bool, args []string) {
	page, err := os.ReadFile("../../docs/guide.md")
	ts.Check(err)
	blocks := slices.DeleteFunc(codeBlock.FindAllString(string(page), -1), func(block string) bool { return !strings.Contains(block, args[0]) })
	if len(blocks) != 1 {
		ts.Fatalf("%d blocks have %q", len(blocks), args[0])
	}
	language, block, _ := strings.Cut(strings.Trim(blocks[0], "`"), "\n")
	if block = strings.NewReplacer(args[1:]...).Replace(block); strings.Contains(block, "https://") {
		ts.Fatalf("the block would reach another machine:\n%s", block)
	}
	if language == "yaml" {
		fmt.Fprint(ts.Stdout(), block)
		return
	}
	for line := range strings.Lines(block) {
		err := ts.Exec("sh", "-c", line)
		if planned := strings.HasPrefix(line, "mcpgate plan ") && fmt.Sprint(err) == "exit status 2"; err != nil && !planned {
			ts.Fatalf("%s%v", line, err)
		}
		_, promised, _ := strings.Cut(strings.TrimSpace(line), "# → ")
		pattern := regexp.MustCompile("(?s)" + strings.ReplaceAll(regexp.QuoteMeta(promised), "…", ".*"))
		if !pattern.MatchString(ts.ReadFile("stdout") + ts.ReadFile("stderr")) {
			ts.Fatalf("it does not print what the guide says: %s", line)
		}
	}
}
