package layout

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	pageMention = regexp.MustCompile(`(?m)(?:^|[\s"(]|\.\./)(docs/[a-z-]+\.md(?:#[\w-]+)?)`)
)

// A manual maps the path of the README, and of each page in docs, to its text without code blocks.
type manual map[string]string

func readManual(t *testing.T) manual {
	pages := manual{}
	for _, page := range append(assert.OK(fs.Glob(os.DirFS(root), "docs/*.md"))(t), "README.md") {
		pages[page] = codeBlock.ReplaceAllString(string(assert.OK(os.ReadFile(root+page))(t)), "")
	}
	return pages
}

// follow fails unless the target's file exists, and has a heading to which GitHub gives the target's anchor.
func (m manual) follow(target string) error {
	file, anchor, _ := strings.Cut(target, "#")
	if _, err := os.Stat(root + file); err != nil || anchor == "" {
		return err
	}
	for _, title := range heading.FindAllStringSubmatch(m[file], -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == anchor {
			return nil
		}
	}
	return fmt.Errorf("%s has no heading for #%s", file, anchor)
}

func TestEveryLinkInTheManualWorks(t *testing.T) {
	pages, checked := readManual(t), 0
	for page, text := range pages {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
			target := match[1]
			if strings.Contains(target, "://") {
				continue
			}
			if target[0] == '#' {
				target = path.Base(page) + target
			}
			checked++
			if err := pages.follow(path.Join(path.Dir(page), target)); err != nil {
				t.Errorf("%s links to %s: %v", page, match[1], err)
			}
		}
	}
	if checked < 300 {
		t.Errorf("only %d links were found", checked)
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages := readManual(t)
	_, list, _ := strings.Cut(pages["README.md"], "\n## Docs\n")
	for page := range pages {
		if page != "README.md" && !strings.Contains(list, "("+page+")") {
			t.Errorf("the README's list of docs lacks %s", page)
		}
	}
}

// Messages, comments and scripts name pages too.
func TestEveryPageThatTheSourceNamesExists(t *testing.T) {
	pages, checked := readManual(t), 0
	extensions := []string{".go", ".html", ".mk", ".py", ".sh", ".toml", ".yaml", ".yml"}
	assert.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (entry.Name() == "node_modules" || file != "." && entry.Name()[0] == '.') {
			return fs.SkipDir
		}
		if file != "Makefile" && !slices.Contains(extensions, path.Ext(file)) {
			return nil
		}
		data, err := os.ReadFile(root + file)
		for line := range strings.Lines(string(data)) {
			if !strings.Contains(line, ".md") { // The pattern is slow over a whole tree.
				continue
			}
			for _, match := range pageMention.FindAllStringSubmatch(line, -1) {
				checked++
				if err := pages.follow(match[1]); err != nil {
					t.Errorf("%s names %s: %v", file, match[1], err)
				}
			}
		}
		return err
	}))
	if checked < 20 {
		t.Errorf("only %d mentions were found", checked)
	}
}
