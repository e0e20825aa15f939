package config

import (
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
)

func TestExpand(t *testing.T) {
	resolve := func(r Reference) (string, error) { return "<" + string(r.Kind) + " " + r.Name + " ${X}>", nil }
	for text, want := range map[string]string{
		"plain $5 {a}":                   "plain $5 {a}",
		"Bearer ${secret:git.hub}${A}":   "Bearer <secret git.hub ${X}><env A ${X}>",
		"${secretsmanager:arn:aws:a/b!}": "<secretsmanager arn:aws:a/b! ${X}>",
		"$${A} $${":                      "${A} ${",
	} {
		if got, err := Expand(text, resolve); got != want || err != nil {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"${", "${}", "${1A}", "${secret:}", "${secret:../key}", "${vault:a}", "${AWS_SECRET_ACCESS_KEY}", "${env:MCPGATE_ADMIN_TOKEN}"} {
		if got, err := Expand(text, resolve); err == nil {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestTemplate(t *testing.T) {
	for text, want := range map[string]string{
		"{{a}} and {{ steps.b.0.c }}": "<a> and <steps/b/0/c>",
		`{"a":{"b":{{n}}}}`:           `{"a":{"b":<n>}}`,
		`{{{n}}}`:                     `{<n>}`,
		`\{{a}} {{größe}}`:            "{{a}} <größe>",
	} {
		template, err := ParseTemplate(text)
		got, _ := template.Render(func(path []string) (string, error) { return "<" + strings.Join(path, "/") + ">", nil })
		if got != want || err != nil || template.Whole() != nil {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	whole, _ := ParseTemplate("{{input.a}}")
	assert.Equal(t, whole.Whole(), []string{"input", "a"})
	for _, text := range []string{"{{", "{{}}", "{{a..b}}", "{{a[0]}}", "{{a | b}}"} {
		if _, err := ParseTemplate(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
