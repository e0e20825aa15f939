//go:build interop && clients

package clients_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/interop"
)

// A client is what one program needs beyond the set-up that `mcpgate connect` prints: a model, no telemetry, and nobody to ask.
// MODEL stands for the scripted model's URL.
type client struct {
	name           string // for connect
	env            []string
	file, settings string // its file below the home, and what that starts with
	signIn         string // the command that connect's instructions name
	consent        string // a question of the sign-in, which Enter answers
	tokens         string // the file in which it then keeps them
	document       string // the URL of its client ID metadata document
	work           string
}

var clients = []client{{
	name: "claude-code",
	env: []string{
		"ANTHROPIC_BASE_URL=MODEL", "ANTHROPIC_API_KEY=scripted", "ENABLE_TOOL_SEARCH=false",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_TELEMETRY=1", "DISABLE_ERROR_REPORTING=1", "DISABLE_AUTOUPDATER=1",
	},
	file: ".claude.json", settings: "{}",
	signIn: "claude mcp login mcpgate", tokens: ".claude/.credentials.json", document: "https://claude.ai/oauth/claude-code-client-metadata",
	work: "claude --print 'Tidy the notes.' --allowedTools mcp__mcpgate",
}, {
	name: "codex",
	file: ".codex/config.toml", settings: `model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
[model_providers.scripted]
name = "scripted"
base_url = "MODEL/v1"
`,
	signIn: "codex mcp login mcpgate", tokens: ".codex/.credentials.json", document: "https://chatgpt.com/oauth/codex/client.json",
	work: `codex exec --skip-git-repo-check -c 'mcp_servers.mcpgate.default_tools_approval_mode="approve"' 'Tidy the notes.'`,
}, {
	name: "gemini",
	env:  []string{"GOOGLE_GEMINI_BASE_URL=MODEL", "GEMINI_API_KEY=scripted", "GEMINI_CLI_TRUST_WORKSPACE=true"},
	file: ".gemini/settings.json", settings: `{
		"security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "scripted"},
		"telemetry": {"enabled": false}, "privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}`,
	signIn: "gemini", consent: "Do you want to continue?", tokens: ".gemini/mcp-oauth-tokens.json",
	work: "gemini --prompt 'Tidy the notes.' --approval-mode yolo",
}}

// An installation is a client in a home of its own.
type installation struct {
	client
	t           *testing.T
	home, model string
}

func (c client) install(t *testing.T, model string) installation {
	i := installation{c, t, t.TempDir(), model}
	i.write(c.file, strings.ReplaceAll(c.settings, "MODEL", model))
	i.write("bin/xdg-open", "#!/bin/sh\necho \"$1\" > \"$HOME/opening\" && mv \"$HOME/opening\" \"$HOME/opened\"\n")
	return i
}

func (i installation) write(name, content string) {
	path := filepath.Join(i.home, name)
	assert.NoError(i.t, os.MkdirAll(filepath.Dir(path), 0o700))
	assert.NoError(i.t, os.WriteFile(path, []byte(content), 0o700))
}

func (i installation) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(i.home, name))
	return string(content)
}

// shell prepares a command line. Each runs in a new directory, so a set-up that holds for only one fails.
func (i installation) shell(line string) *exec.Cmd {
	cmd := interop.Command(i.t, "sh", "-c", line)
	programs := filepath.Join(cmp.Or(os.Getenv("MCPGATE_TOOLS"), interop.Path(i.t, ".tools")), "clients/node_modules/.bin")
	path := strings.Join([]string{filepath.Join(i.home, "bin"), programs, filepath.Dir(interop.Tool(i.t, "node")), "/usr/bin", "/bin"}, ":")
	cmd.Env = []string{"HOME=" + i.home, "PATH=" + path, "BROWSER=xdg-open", "DISPLAY=:none", "TERM=xterm", "NO_COLOR=1"}
	for _, variable := range i.env {
		cmd.Env = append(cmd.Env, strings.ReplaceAll(variable, "=MODEL", "="+i.model))
	}
	return cmd
}

// A setup is what `mcpgate connect --json` prints.
type setup struct {
	Instructions, Snippet string
	RedirectURI           string `json:"redirect_uri"`
}

// follow does as a set-up's instructions say.
func (i installation) follow(s setup) {
	switch says := func(start string) bool { return strings.HasPrefix(s.Instructions, start) }; {
	case says("Run this"):
		interop.Run(i.t, i.shell(s.Snippet))
	case says("Add this to the end of ~/" + i.file):
		i.write(i.file, i.read(i.file)+s.Snippet)
	case says("Merge this into ~/" + i.file), says("Most clients take this entry"):
		var settings, added map[string]json.RawMessage
		assert.NoError(i.t, json.Unmarshal([]byte(i.read(i.file)), &settings))
		assert.NoError(i.t, json.Unmarshal([]byte(s.Snippet), &added))
		maps.Copy(settings, added)
		i.write(i.file, string(assert.Must(json.Marshal(settings))))
	default:
		i.t.Fatalf("cannot follow %q", s.Instructions)
	}
}

// logIn signs in at a terminal, and returns the link that the client opened, which visit follows.
func (i installation) logIn(visit func(link string)) string {
	// script starts a session of its own, so only a PID namespace ends the client at once. Gemini CLI would go on refreshing.
	cmd := i.shell(`exec unshare --pid --kill-child --mount-proc script --quiet --flush --command "stty cols 200 rows 50; $SIGN_IN" /dev/null`)
	cmd.Env = append(cmd.Env, "SIGN_IN="+i.signIn+"; echo its-over; sleep 600")
	keyboard := assert.OK(cmd.StdinPipe())(i.t)
	terminal := interop.Start(i.t, cmd)
	defer terminal.Stop()
	if i.consent != "" {
		terminal.Await("asking for consent", func() bool { return strings.Contains(terminal.Output(), i.consent) })
		assert.OK(keyboard.Write([]byte("\r")))(i.t)
	}
	terminal.Await("opening a browser", func() bool { return i.read("opened") != "" })
	link := strings.TrimSpace(i.read("opened"))
	visit(link)
	terminal.Await("signing in", func() bool { return strings.Contains(i.read(i.tokens), "eyJ") }) // the start of a JWT
	// Killed before its login command ends, Claude Code may not connect at its next start.
	if i.name == "claude-code" {
		terminal.Await("ending", func() bool { return strings.Contains(terminal.Output(), "its-over") })
	}
	return link
}
