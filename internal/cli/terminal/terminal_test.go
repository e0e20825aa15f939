package terminal

import (
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"
)

func written(w *Writer, write func(*Writer)) string {
	var out strings.Builder
	w.Out = &out
	write(w)
	return out.String()
}

func TestOutsideTextCannotActOnTheTerminal(t *testing.T) {
	const hostile, shown = "a\x1b[2Jb\rc\u202ed", `a\x1b[2Jb\rc\u202ed`
	for name, write := range map[string]func(*Writer){
		"line":     func(w *Writer) { w.Line("%s", hostile) },
		"styled":   func(w *Writer) { w.Line("%v", Red.Of(hostile)) },
		"heading":  func(w *Writer) { w.Heading(hostile) },
		"block":    func(w *Writer) { w.Block("  ", hostile) },
		"diff":     func(w *Writer) { w.Diff("+" + hostile) },
		"progress": func(w *Writer) { w.Progress("%s", hostile) },
		"table": func(w *Writer) {
			table := w.Table()
			table.Row([]string{hostile})
			table.Flush()
		},
	} {
		if got := written(&Writer{Columns: 80}, write); !strings.Contains(got, shown) {
			t.Errorf("%s wrote %q", name, got)
		}
	}
}

func TestTable(t *testing.T) {
	fill := func(w *Writer) {
		table := w.Table("NAME", "STATE", "ABOUT").Prose()
		table.Row("日本語", Green.Of("ok"), strings.Repeat("x", 30))
		table.Row("e\u0301", "", "")
		table.Flush()
	}
	for _, test := range []struct {
		name   string
		writer *Writer
		want   string
	}{
		{"pipe", &Writer{}, "NAME    STATE  ABOUT\n日本語  ok     " + strings.Repeat("x", 30) + "\ne\u0301       -\n"},
		{"terminal", &Writer{Columns: 40, Color: true}, "\x1b[1mNAME\x1b[0m    \x1b[1mSTATE\x1b[0m  \x1b[1mABOUT\x1b[0m\n" +
			"日本語  \x1b[32mok\x1b[0m     " + strings.Repeat("x", 24) + "…\ne\u0301       -\n"},
	} {
		if got := written(test.writer, fill); got != test.want {
			t.Errorf("%s: got\n%q, want\n%q", test.name, got, test.want)
		}
	}
}

func TestWidthsIgnoreTheLocale(t *testing.T) {
	// The library sets this at start-up in a Chinese, Japanese or Korean locale, where ± and … count as wide.
	before := runewidth.DefaultCondition.EastAsianWidth
	runewidth.DefaultCondition.EastAsianWidth = true
	t.Cleanup(func() { runewidth.DefaultCondition.EastAsianWidth = before })
	got := written(&Writer{Columns: 7}, func(w *Writer) {
		table := w.Table()
		table.Row("±", "a")
		table.Row("bc", "d")
		table.Flush()
		w.Progress("±日本語")
	})
	if want := "±   a\nbc  d\n" + eraseLine + "±日本…"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestProgressIsErasedAndNeverPiped(t *testing.T) {
	work := func(w *Writer) {
		w.Progress("working")
		w.Line("done")
	}
	if got := written(&Writer{}, work); got != "done\n" {
		t.Errorf("a pipe got %q", got)
	}
	if got := written(&Writer{Columns: 80}, work); got != eraseLine+"working"+eraseLine+"done\n" {
		t.Errorf("a terminal got %q", got)
	}
}
