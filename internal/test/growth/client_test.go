//go:build unix

package growth

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os/exec"
	"regexp"
	"strings"

	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/console"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// plain asks for no compression, so that a reply is measured at its full size.
var plain = &http.Transport{DisableCompression: true}

// client returns an admin's client of the API.
func (f *fixture) client() *api.Client {
	return &api.Client{URL: f.door, Token: gatetest.AdminToken, HTTP: &http.Client{Transport: plain}}
}

// agent returns an MCP client with the key of agentID(n).
func (f *fixture) agent(n int) gatetest.Client {
	return gatetest.NewClient(f.TB, f.door, keyIn(keyVariable(agentID(n))))
}

// request is the operation of one request to the admin API.
func request[In, Out any](send api.Operation[In, Out], in In) func(*fixture) func() {
	return func(f *fixture) func() {
		return func() { assert.OK(send(f.Context(), f.client(), in))(f) }
	}
}

// page is the operation of loading an address below the console's root.
func page(address string) func(*fixture) func() {
	return func(f *fixture) func() {
		browser := &http.Client{Transport: plain, Jar: assert.OK(cookiejar.New(nil))(f)}
		f.read(browser.PostForm(f.door+console.Path+"sign-in", url.Values{"credential": {gatetest.AdminToken}, "next": {"switch"}}))
		browser.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		return func() { f.read(browser.Get(f.door + console.Path + address)) }
	}
}

func (f *fixture) read(response *http.Response, err error) {
	assert.NoError(f, err)
	defer response.Body.Close()
	if body := assert.OK(io.ReadAll(response.Body))(f); response.StatusCode != http.StatusOK {
		f.Fatalf("%s answered %d: %.2000s", response.Request.URL.Path, response.StatusCode, body)
	}
}

// binary is where `make build` leaves the command.
const binary = "../../../bin/mcpgate"

// exitFound ends a command that ran to its end, and found changes or faults.
const exitFound = 2

// command is the operation of running mcpgate. Its own processor time is added to the gateway's.
func command(args ...string) func(*fixture) func() {
	return func(f *fixture) func() {
		env := []string{"MCPGATE_URL=" + f.door, "MCPGATE_ADMIN_TOKEN=" + gatetest.AdminToken, "HOME=" + f.TempDir()}
		for _, agent := range f.document.Agents {
			env = append(env, keyVariable(agent.ID)+"="+keyIn(keyVariable(agent.ID)))
		}
		return func() {
			var notes bytes.Buffer
			cmd := exec.CommandContext(f.Context(), binary, args...)
			cmd.Env, cmd.Stderr = env, &notes
			if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() != exitFound {
				f.Fatalf("mcpgate %v: %v: %.2000s", args, err, &notes)
			}
			f.commandTime += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		}
	}
}

// listPages reads every page of a caller's tools. It parses none, so that the time is the gateway's.
func (f *fixture) listPages(c gatetest.Client) {
	for cursor := ""; ; {
		body := `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"` + cursor + `"}}`
		post := assert.OK(http.NewRequestWithContext(f.Context(), http.MethodPost, c.Base+c.Path, strings.NewReader(body)))(f)
		post.Header = http.Header{"Authorization": {"Bearer " + c.Key}, "Content-Type": {"application/json"}}
		response, err := plain.RoundTrip(post)
		assert.NoError(f, err)
		f.page.Reset()
		assert.OK(f.page.ReadFrom(response.Body))(f)
		if assert.NoError(f, response.Body.Close()); !bytes.Contains(f.page.Bytes()[:min(f.page.Len(), 200)], []byte(`"tools":[{`)) {
			f.Fatalf("tools/list gave %.500s", &f.page)
		}
		next := nextCursor.FindSubmatch(f.page.Bytes()[f.page.Len()-200:])
		if next == nil {
			return
		}
		cursor = string(next[1])
	}
}

var nextCursor = regexp.MustCompile(`"nextCursor":"([^"]+)"`)
