package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"

	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/host/local"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"mcpgate": func() { os.Exit(Main()) }})
}

// TestScripts runs the real program, as a user types it, against real gateways and servers on loopback.
func TestScripts(t *testing.T) {
	if signal.Ignored(syscall.SIGHUP) { // Under nohup the commands would ignore it too, unless this process handles it.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			env.Values[serversKey{}] = &scriptServers{t: env.T().(testing.TB)}
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("TZ", "UTC")
			env.Setenv("BROWSER", "true")
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "capture": capture, "await": await, "gateway": gateway, "call": call, "visit": visit,
			"upstream": startUpstream, "advertise": advertise, "registry": startRegistry, "aws": startAWS, "dynamodb": startDynamo,
			"token": issueToken, "restapi": startAPI, "requests": printRequests, "guide": guide,
		},
	})
}

type serversKey struct{}

func serversOf(ts *testscript.TestScript) *scriptServers {
	return ts.Value(serversKey{}).(*scriptServers)
}

// exits CODE COMMAND... runs a command, which must end with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := "exit status 0"
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		got = err.Error()
	}
	if got != "exit status "+args[0] {
		ts.Fatalf("got %s, want %s", got, args[0])
	}
}

// capture VARIABLE FILE PATTERN sets a variable to the pattern's group.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[2]).FindStringSubmatch(ts.ReadFile(args[1]))
	if match == nil {
		ts.Fatalf("%s has no %s", args[1], args[2])
	}
	ts.Setenv(args[0], match[1])
}

// await FILE PATTERN waits for a background command to write something.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[1])
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		data, _ := os.ReadFile(ts.MkAbs(args[0]))
		if pattern.Match(data) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("%s never had %s:\n%s", args[0], args[1], data)
		}
	}
}

// gateway starts an empty gateway at $URL, and points the commands at it.
func gateway(ts *testscript.TestScript, _ bool, _ []string) {
	ctx, stop := context.WithCancel(context.Background())
	server, err := local.Start(ctx, local.Options{Listen: "127.0.0.1:0", Data: ts.MkAbs("data"), Logger: slog.New(slog.DiscardHandler)})
	ts.Defer(stop)
	ts.Check(err)
	ts.Defer(func() {
		stop()
		_ = server.Wait()
	})
	ts.Setenv("URL", server.URL)
	ts.Setenv(urlVariable, server.URL)
	ts.Setenv(tokenVariable, server.AdminToken)
}

type bearer string

func (key bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	r.Close = true
	return http.DefaultTransport.RoundTrip(r)
}

// call TOOL ARGUMENTS [RUN] uses the official client at $URL with $KEY, and prints the result. With ! it must fail.
func call(ts *testscript.TestScript, mustFail bool, args []string) {
	params := &mcp.CallToolParams{Name: args[0], Arguments: json.RawMessage(args[1])}
	if len(args) > 2 {
		params.Meta = mcp.Meta{"mcpgate/run": args[2]}
	}
	transport := &mcp.StreamableClientTransport{Endpoint: ts.Getenv("URL") + "/mcp", HTTPClient: &http.Client{Transport: bearer(ts.Getenv("KEY"))}, MaxRetries: -1}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "script"}, nil).Connect(context.Background(), transport, nil)
	var result *mcp.CallToolResult
	if err == nil {
		defer session.Close()
		result, err = session.CallTool(context.Background(), params)
	}
	printed, _ := json.Marshal(result)
	fmt.Fprintln(ts.Stdout(), string(printed), err)
	if failed := err != nil || result.IsError; failed != mustFail {
		ts.Fatalf("failed = %t", failed)
	}
}

// visit LINK opens a page as a person would, presses its button if it is a login's, and prints where that ends.
func visit(ts *testscript.TestScript, _ bool, args []string) {
	browser := connecttest.NewBrowser(serversOf(ts).t)
	page := browser.Open(args[0])
	if strings.HasPrefix(page.URL.Path, "/connect/") {
		page = browser.Submit(page, "")
	}
	fmt.Fprintln(ts.Stdout(), page.Status, page.URL.Path, page.Body)
}
