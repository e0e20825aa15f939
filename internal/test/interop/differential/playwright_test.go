//go:build interop

package differential_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/interop"
)

// startPlaywright starts @playwright/mcp on the system's Chromium, which can reach nothing by itself.
func startPlaywright(t *testing.T) string {
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("%v; install Chromium, or name it in CHROMIUM", err)
	}
	flags := []string{"--host-resolver-rules=MAP * ^NOTFOUND", "--disable-quic", "--disable-gpu"}
	dir, address := t.TempDir(), interop.FreeAddress(t)
	settings := filepath.Join(dir, "settings.json")
	assert.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, `{"browser":{"launchOptions":{"args":%s}}}`, assert.Must(json.Marshal(flags))), 0o600))
	interop.Start(t, interop.Command(t, "playwright-mcp", "--host", "127.0.0.1", "--port", address.Port,
		"--config", settings, "--executable-path", chromium, "--headless", "--no-sandbox", "--isolated",
		"--init-page", interop.Script(t, "offline_page.ts"), "--output-dir", dir, "--ignore-roots", "--viewport-size", "320x200",
		"--timeout-settle", "0", "--timeout-action", "60000")).AwaitPort(address)
	return address.URL()
}

// startSite serves a page for each colour.
func startSite(t *testing.T) string {
	mux := http.NewServeMux()
	for _, colour := range []string{"gold", "teal"} {
		mux.HandleFunc("/"+colour, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `<!doctype html><title>%[1]s</title><link rel="icon" href="data:,"><body style="background: %[1]s"><h1>The %[1]s page</h1>`, colour)
		})
	}
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	return site.URL
}

// Playwright keeps a browser context for each session.
func playwrightSteps(site string) steps {
	open := func(colour string) step {
		return call("browser_navigate", fmt.Sprintf(`{"url":"%s/%s"}`, site, colour), "Page Title: "+colour)
	}
	return steps{
		{request("connect", "", legacy, "Playwright")},
		{request("tools/list", "", "browser_navigate")},
		{open("gold"), open("teal").by(second)},
		{call("browser_snapshot", `{}`, "The gold page"), call("browser_snapshot", `{}`, "The teal page").by(second)},
		{call("browser_take_screenshot", `{}`, "image/png", "iVBORw0KGgo")},
		{call("browser_snapshot", `{"target":"e99"}`, `"isError":true`, "e99")},
		{call("browser_close", `{}`, "No open tabs"), call("browser_close", `{}`, "No open tabs").by(second)},
	}
}
