package local_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/demo"
	"mcpgate/internal/host/local"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func start(t *testing.T, data string) (_ *local.Server, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	server, err := local.Start(ctx, local.Options{Listen: "127.0.0.1:0", Data: data, Logger: slog.New(slog.DiscardHandler)})
	assert.NoError(t, err)
	stop = func() {
		cancel()
		assert.NoError(t, server.Wait())
	}
	t.Cleanup(stop)
	return server, stop
}

func TestARestartKeepsKeysSecretsAndCatalogs(t *testing.T) {
	ctx, data := t.Context(), filepath.Join(t.TempDir(), "new", "data")
	notes := httptest.NewServer(demo.Notes())
	defer notes.Close()
	first, stop := start(t, data)
	_, err := api.SetSecret(ctx, first.API(), admin.SetSecretInput{Name: "notes", Value: "a-secret-value"})
	assert.NoError(t, err)
	applied, err := api.Apply(ctx, first.API(), admin.ApplyInput{File: admin.File{Data: []byte(`
servers:
  - {id: notes, url: "` + notes.URL + `", enabled: true, network: private, allow_tools: [list_notes], headers: {Authorization: "Bearer ${secret:notes}"}}
tenants: [{id: acme, allow_servers: [notes]}]
agents: [{id: ci, tenant: acme}]`)}})
	assert.NoError(t, err)
	assert.NoError(t, first.API().Await(ctx, applied.Discoveries, applied.Time, func(admin.Discovery) {}))
	key, err := api.CreateKey(ctx, first.API(), admin.CreateKeyInput{Agent: "ci"})
	assert.NoError(t, err)
	stop()

	second, _ := start(t, data)
	if second.AdminToken != first.AdminToken {
		t.Error("the admin token changed")
	}
	gatetest.NewClient(t, second.URL, key.Secret).Call("notes__list_notes", "").Want(t, "ok")
	files, err := os.ReadDir(data)
	assert.NoError(t, err)
	for _, file := range files {
		if info, err := file.Info(); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v, %v", file.Name(), info.Mode(), err)
		}
	}
}

func TestFind(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("HOME", cache)
	wantNone := func() {
		t.Helper()
		if found, err := local.Find(); !errors.Is(err, local.ErrNotRunning) {
			t.Fatalf("found %v, %v", found.URL, err)
		}
	}
	wantNone()
	one, stopOne := start(t, t.TempDir())
	assert.NoError(t, one.Advertise())
	if found, err := local.Find(); err != nil || found.URL != one.URL || found.AdminToken != one.AdminToken {
		t.Fatalf("found %v, %v", found.URL, err)
	}
	two, stopTwo := start(t, t.TempDir())
	assert.NoError(t, two.Advertise())
	if _, err := local.Find(); err == nil || !strings.Contains(err.Error(), one.URL) || !strings.Contains(err.Error(), two.URL) {
		t.Fatalf("with two gateways: %v", err)
	}
	stopOne()
	stopTwo()
	wantNone()

	dir, err := os.UserCacheDir()
	assert.NoError(t, err)
	killed := `{"url":"` + one.URL + `","admin_token":"x","process":2147483646}`
	assert.NoError(t, os.WriteFile(filepath.Join(dir, "mcpgate", "running", "killed.json"), []byte(killed), 0o600))
	wantNone()
}

func TestStartNamesWhatIsWrong(t *testing.T) {
	running, _ := start(t, t.TempDir())
	emptied := t.TempDir()
	assert.NoError(t, os.WriteFile(filepath.Join(emptied, "seal.key"), nil, 0o600))
	for want, options := range map[string]local.Options{
		"--listen":            {Listen: strings.TrimPrefix(running.URL, "http://"), Data: t.TempDir()},
		"MCPGATE_ADMIN_TOKEN": {Listen: "127.0.0.1:0", Data: t.TempDir(), AdminToken: "short"},
		"seal.key is empty":   {Listen: "127.0.0.1:0", Data: emptied},
	} {
		if _, err := local.Start(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to name %s", err, want)
		}
	}
}

func TestServeStopsAtANetworkSettingThatCannotWork(t *testing.T) {
	_, err := local.Start(t.Context(), local.Options{Listen: "127.0.0.1:0", Data: t.TempDir(), Getenv: func(name string) (string, bool) {
		return map[string]string{"MCPGATE_PROXY": "socks5://proxy.test"}[name], true
	}})
	assert.Contains(t, fmt.Sprint(err), "MCPGATE_PROXY: expected a URL")
}

func TestAServerCanReadTheAssertionKeysDuringTheFirstDiscovery(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	server := assert.OK(local.Start(ctx, local.Options{Listen: "127.0.0.1:0", Data: t.TempDir(), Starting: true}))(t)
	for path, want := range map[string]int{"/.well-known/jwks.json": http.StatusOK, "/mcp": http.StatusServiceUnavailable} {
		answer, err := http.Get(server.URL + path)
		assert.NoError(t, err)
		assert.Equal(t, answer.StatusCode, want, "the status of "+path)
		answer.Body.Close()
	}
	stop()
	assert.NoError(t, server.Wait())
}
