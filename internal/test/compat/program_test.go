package compat

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/test/assert"
)

const adminToken = "compat-admin-token-0123456789abcdef"

// A program is one mcpgate binary, seen from outside.
type program struct {
	facts
	t           *testing.T
	binary, dir string

	url     string // of its gateway, once that serves
	token   string // in place of adminToken
	browser *http.Client
}

func (p *program) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), p.binary, args...)
	cmd.Dir = p.dir
	cmd.Env = []string{
		asProgram + "=1", "GORACE=atexit_sleep_ms=0", "AWS_EC2_METADATA_DISABLED=true",
		"HOME=" + p.dir, "MCPGATE_URL=" + p.url, "MCPGATE_ADMIN_TOKEN=" + cmp.Or(p.token, adminToken), "CI_KEY=compat-file-key-0123456789abcdef0123",
	}
	cmd.Stdin, cmd.Stderr = strings.NewReader("a secret's value"), new(bytes.Buffer)
	return cmd
}

// run returns what a command prints, and its exit code. A command that prints nothing has failed.
func (p *program) run(args ...string) (output []byte, code int) {
	p.t.Helper()
	cmd := p.command(args...)
	output, err := cmd.Output()
	if len(output) == 0 {
		p.t.Fatalf("mcpgate %s: %v\n%s", strings.Join(args, " "), err, cmd.Stderr)
	}
	return output, cmd.ProcessState.ExitCode()
}

func (p *program) decode(data []byte) (value any) {
	p.t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		p.t.Fatalf("%v in %.1000s", err, data)
	}
	return value
}

// serve starts a gateway that lasts as long as the test.
func (p *program) serve() {
	cmd := p.command("serve", "--listen", "127.0.0.1:0")
	lines := bufio.NewScanner(assert.OK(cmd.StdoutPipe())(p.t))
	assert.NoError(p.t, cmd.Start())
	p.t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test's context kills it.
	for lines.Scan() {
		if url, ready := strings.CutPrefix(lines.Text(), "mcpgate is ready at "); ready {
			p.url, p.browser = url, &http.Client{Jar: assert.OK(cookiejar.New(nil))(p.t)}
			return
		}
	}
	p.t.Fatalf("mcpgate serve: %v\n%s", cmd.Wait(), cmd.Stderr)
}

// fetch makes a request of the gateway. Each header is "Name: value".
func (p *program) fetch(method, path, body string, headers ...string) (status int, reply []byte) {
	request := assert.OK(http.NewRequestWithContext(p.t.Context(), method, p.url+path, strings.NewReader(body)))(p.t)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := p.browser.Do(request)
	assert.NoError(p.t, err)
	defer response.Body.Close()
	return response.StatusCode, assert.OK(io.ReadAll(response.Body))(p.t)
}

var (
	usageLine   = regexp.MustCompile(`(?m)^Usage:\n  (.*?)(?: \[flags\])?$`)
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) `)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[a-z0-9-]+)(?: (\S.*?))?  +(.*)$`)
	choiceList  = regexp.MustCompile(`: ([a-z0-9-]+(?:(?:,| or) [a-z0-9-]+)+)(?: \(default .*\))?$`)
	// Help names a flag's value. Any other name than these stands for text.
	flagTypes = map[string]string{"": "switch", "N": "integer", "DURATION": "duration", "TIME": "time"}
)

// addCommand reads the help of a command, and of those beneath it.
func (p *program) addCommand(path []string) {
	output, _ := p.run(append(path, "--help")...)
	usage := usageLine.FindSubmatchIndex(output)
	name, help := strings.Join(append([]string{"mcpgate"}, path...), " "), string(output[usage[0]:])
	p.addArity(name, strings.Fields(string(output[usage[2]:usage[3]]))[len(path)+1:])

	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		short, flag, value, description := match[1], name+" "+match[2], match[3], match[4]
		if match[2] == "--help" {
			continue
		}
		p.add("flag %s: %s", flag, cmp.Or(flagTypes[value], "text"))
		if short != "" {
			p.add("flag %s: also %s", flag, short)
		}
		if choices := choiceList.FindStringSubmatch(description); choices != nil {
			for choice := range strings.SplitSeq(strings.ReplaceAll(choices[1], " or ", ", "), ", ") {
				p.add("flag %s: may be %s", flag, choice)
			}
		}
	}
	for _, match := range commandLine.FindAllStringSubmatch(help, -1) {
		if word := match[1]; word != "mcpgate" && word != "help" && strings.Contains(help, name+" [command]") {
			p.addCommand(append(slices.Clone(path), word))
		}
	}
}

// addArity adds each number of arguments that a usage line permits.
func (p *program) addArity(name string, arguments []string) {
	for i, argument := range arguments {
		if strings.HasPrefix(argument, "[") {
			p.add("command %s: arguments %d", name, i)
		}
		if strings.Contains(argument, "...") {
			p.add("command %s: arguments %d or more", name, i+1)
		}
	}
	p.add("command %s: arguments %d", name, len(arguments))
}
