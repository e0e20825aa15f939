package visible

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestClipEndsBetweenCharacters(t *testing.T) {
	const text = "aébcde"
	for name, test := range map[string]struct {
		clip func(string, int) string
		want map[int]string
	}{
		"Cut":        {Cut, map[int]string{0: "", 2: "a", 3: "aé", 9: text}},
		"Clip":       {Clip, map[int]string{1: "a…", 2: "a…", 3: "aé…", 7: text}},
		"ClipWithin": {ClipWithin, map[int]string{4: "a…", 5: "a…", 6: "aé…", 7: text}},
		"ClipChars":  {ClipChars, map[int]string{0: "…", 2: "aé…", 5: "aébcd…", 6: text}},
	} {
		for limit, want := range test.want {
			if got := test.clip(text, limit); got != want {
				t.Errorf("%s to %d: got %q, want %q", name, limit, got, want)
			}
		}
	}
}

func TestOrdinaryTextStays(t *testing.T) {
	for _, s := range []string{
		"", `C:\dir <b> "x"`, "搜索\u3000网页", "שלום", "می\u200cخواهم", "क्\u200dष", "e\u0301", "葛\U000e0100", "\ufffd",
		"👩🏽\u200d💻", "❤\ufe0f\u200d🔥", "1\ufe0f\u20e3", "🇯🇵", "🏴" + flagTags[1],
	} {
		if got := Line(s); got != s {
			t.Errorf("Line(%+q) = %+q", s, got)
		}
	}
}

func TestHiddenTextIsEscaped(t *testing.T) {
	for s, want := range map[string]string{
		"\x1b[2J\x7f\u009b":     `\x1b[2J\x7f\u009b`,
		"a\r\n\tb\u2028":        `a\r\n\tb\u2028`,
		"a\u202eb\u2066":        `a\u202eb\u2066`,
		"a\u200db\u200b\ufe0f":  `a\u200db\u200b\ufe0f`,
		"\xff\xed\xa0\x80":      `\xff\xed\xa0\x80`,
		"\u3164\u2800\u00ad":    `\u3164\u2800\u00ad`,
		"🏴\U000e0068\U000e007f": `🏴\U000e0068\U000e007f`,
		"😀\U000e0100😀\u200d":    `😀\U000e0100😀\u200d`,
	} {
		if got := Line(s); got != want {
			t.Errorf("Line(%+q) = %+q, want %+q", s, got, want)
		}
	}
	if got := Line("a" + strings.Repeat("\u0301", maxMarks+1)); !strings.HasSuffix(got, `\u0301`) {
		t.Errorf("a pile of marks stayed: %+q", got)
	}
}

func TestRuns(t *testing.T) {
	want := []Run{{"a\n\t" + `\x00`, false}, {`\r\x00`, true}, {"b", false}}
	if got := Runs("a\r\n\t\\x00\r\x00b"); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := LineRuns("\n"); !slices.Equal(got, []Run{{`\n`, true}}) {
		t.Errorf("LineRuns gave %v", got)
	}
}

func TestAnyMixIsSafeAndStable(t *testing.T) {
	pieces := []string{"a", "\r", "\n", "\x1b", "\xe2", "\u202e", "\u200d", "\ufe0f", "🏴", flagTags[0], "ی", "\u0301"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var s strings.Builder
		for range 8 {
			s.WriteString(pieces[random.IntN(len(pieces))])
		}
		got := Text(s.String())
		if !utf8.ValidString(got) || strings.ContainsAny(got, "\r\x1b\u202e") || Text(got) != got {
			t.Fatalf("Text(%+q) = %+q", s.String(), got)
		}
	}
}

func TestJSONLosesOnlyNeedlessEscapes(t *testing.T) {
	const needed = `"\u0022\u005c\\u0041\\/\n\u001b\u202e\udb40\udc41\ud800 \ufffd"`
	for text, want := range map[string]string{
		`{"\u0072m":"\u5220\u9664 a:\/\/b \uD83D\ude00"}`: `{"rm":"删除 a://b 😀"}`,
		`"\ud800\u0041"`: `"\ud800A"`,
		`"cut \u00`:      `"cut \u00`,
		`"cut \`:         `"cut \`,
		needed:           needed,
	} {
		if got := JSON(text); got != want {
			t.Errorf("JSON(%s) = %s, want %s", text, got, want)
		}
	}
}
