package redact_test

import (
	"testing"

	"mcpgate/internal/redact"
	"mcpgate/internal/test/assert"
)

func TestAReferenceKeepsItsName(t *testing.T) {
	const text = "would send ${secret:notes} to another host"
	assert.Equal(t, redact.MaskText(text), text, "a reference")
	assert.NotContains(t, redact.MaskText("${secret:ghp_0123456789abcdefghijklmnopqrstuvwxyzAB}"), "ghp_0123")
}
