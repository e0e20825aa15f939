//go:build unix

package growth

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os/exec"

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
			if err := cmd.Run(); err != nil {
				f.Fatalf("mcpgate %v: %v: %.2000s", args, err, &notes)
			}
			f.commandTime += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		}
	}
}
