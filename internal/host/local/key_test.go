package local_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/host/local"
	"mcpgate/internal/test/assert"
)

func problems(t *testing.T, server *local.Server) string {
	return fmt.Sprint(assert.OK(api.Status(t.Context(), server.API()))(t).Problems)
}

func TestAKeyThatStoredDataNeedsIsNotMadeAnew(t *testing.T) {
	for _, name := range []string{"seal.key", "encryption.key"} {
		t.Run(name, func(t *testing.T) {
			data := t.TempDir()
			path := filepath.Join(data, name)
			first, stop := start(t, data)
			assert.OK(first.Seal(t.Context()))(t)
			assert.OK(api.SetSecret(t.Context(), first.API(), admin.SetSecretInput{Name: "notes", Value: "a-secret-value"}))(t)
			assert.Equal(t, problems(t, first), "[]")
			backup := assert.OK(os.ReadFile(path))(t)
			assert.NoError(t, os.WriteFile(path, []byte("another-key-0123456789abcdef"), 0o600))
			assert.Contains(t, problems(t, first), name+" holds another key")
			assert.NoError(t, os.Remove(path))
			assert.Contains(t, problems(t, first), name, "a restart would lose it")
			stop()

			second, _ := start(t, data)
			assert.Contains(t, problems(t, second), name+" is missing", "Restore the file")
			if _, err := os.Stat(path); err == nil {
				t.Fatal("a new key was made")
			}
			assert.NoError(t, os.WriteFile(path, backup, 0o600))
			assert.Equal(t, problems(t, second), "[]")
		})
	}
}

func TestAKeyThatNothingNeedsIsMadeAnew(t *testing.T) {
	data := t.TempDir()
	_, stop := start(t, data)
	stop()
	assert.NoError(t, os.Remove(filepath.Join(data, "encryption.key")))
	second, _ := start(t, data)
	assert.Equal(t, problems(t, second), "[]")
}
