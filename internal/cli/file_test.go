package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/test/assert"
)

func TestALargeConfigurationIsSentCompressed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large.yaml")
	assert.NoError(t, os.WriteFile(path, []byte("tenants: [{id: acme}]\n"+strings.Repeat("# a comment\n", 360_000)), 0o600))
	file, _, err := readConfiguration(t.Context(), path)
	assert.NoError(t, err)
	if len(file.Data) > api.MaxBody/2 {
		t.Errorf("%d bytes would be sent", len(file.Data))
	}
	assert.Equal(t, assert.OK(configfile.Parse(file.Name, file.Data, config.Environment{}))(t).Tenants[0].ID, "acme", "the tenant")
}

func TestScanTakesAsMuchFromStandardInputAsFromAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tools.json")
	assert.NoError(t, os.WriteFile(path, []byte("[]"+strings.Repeat(" ", maxFile)), 0o600))
	stdin := os.Stdin
	defer func() { os.Stdin = stdin }()
	os.Stdin = assert.OK(os.Open(path))(t)
	defer os.Stdin.Close()
	_, err := new(cli).readSubject(t.Context(), "-", scanOptions{})
	assert.NoError(t, err)
}
