package preflight

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzSamconfig(f *testing.F) {
	f.Add("[dev.deploy.parameters]\nparameter_overrides = ['A=1 B=\"x y\"', {C = [1, true]}]\n")
	f.Add("dev.global.parameters.parameter_overrides = 'ParameterKey=A,ParameterValue=a\\ b'")
	f.Add(`x" Door=other`)
	path := filepath.Join(f.TempDir(), "samconfig.toml")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		settings, _, err := readStage(path, "dev")
		if err != nil && !strings.HasPrefix(err.Error(), path+": ") {
			t.Fatalf("the error names no file: %v", err)
		}
		(&Deployment{Overrides: map[string]string{}}).override(settings["parameter_overrides"])

		if strings.Contains(text, `\`) || !utf8.ValidString(text) { // sam has no way to escape a backslash.
			return
		}
		d := Deployment{Overrides: map[string]string{}}
		d.override(`Note="` + strings.ReplaceAll(text, `"`, `\"`) + `" Last=1`)
		if !maps.Equal(d.Overrides, map[string]string{"Note": text, "Last": "1"}) {
			t.Fatalf("%q, quoted, is read as %q", text, d.Overrides)
		}
	})
}
