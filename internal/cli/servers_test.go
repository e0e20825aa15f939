package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"mcpgate/internal/cli/demo"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/rest/resttest"
	"mcpgate/internal/upstream/upstreamtest"
)

// scriptServers are the servers that one script starts.
type scriptServers struct {
	t        testing.TB
	scripted *upstreamtest.Server
	api      *describedAPI
}

func (s *scriptServers) serve(handler http.Handler) string {
	server := httptest.NewServer(handler)
	s.t.Cleanup(server.Close)
	return server.URL
}

// upstream VARIABLE KIND starts a server: the sample notes, open, behind a bearer token or behind OAuth, a REST API, or one that advertise scripts.
func startUpstream(ts *testscript.TestScript, _ bool, args []string) {
	s, notes := serversOf(ts), demo.Notes()
	switch args[1] {
	case "notes":
		ts.Setenv(args[0], s.serve(notes)+"/mcp")
	case "bearer":
		ts.Setenv(args[0], s.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer "+args[2] {
				http.Error(w, "who are you?", http.StatusUnauthorized)
				return
			}
			notes.ServeHTTP(w, r)
		}))+"/mcp")
	case "oauth":
		ts.Setenv(args[0], s.serve(oauthtest.Start(s.t, time.Now).Protect(notes))+"/mcp")
	case "scripted":
		s.scripted = upstreamtest.New(s.t, upstreamtest.Stateful)
		ts.Setenv(args[0], s.scripted.URL)
	case "rest":
		api := resttest.New(s.t, resttest.Shop)
		api.Handle(func(w http.ResponseWriter, r *http.Request) { // It says what it was sent.
			w.Header().Set("Content-Type", "text/plain")
			fmt.Fprintln(w, r.Method, r.RequestURI, r.Header.Get("Accept"))
		})
		ts.Setenv(args[0], api.URL)
	case "broken":
		ts.Setenv(args[0], s.serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })))
	default:
		ts.Fatalf("unknown kind")
	}
}

// advertise FILE [METHOD] has the scripted server list the definitions in a file, one to a line, as tools unless
// a list method is named. Tools whose names end in "fail" do.
func advertise(ts *testscript.TestScript, _ bool, args []string) {
	server := serversOf(ts).scripted
	server.SetList(cmp.Or(optional(args, 1), "tools/list"), strings.Split(strings.TrimSpace(ts.ReadFile(args[0])), "\n")...)
	server.Handle("tools/call", func(c *upstreamtest.Call) {
		c.Reply(fmt.Sprintf(`{"content":[{"type":"text","text":"done"}],"isError":%t}`, strings.HasSuffix(c.Tool(), "fail")))
	})
}

// registry DIRECTORY serves the files of a directory at $REGISTRY, where v0.1/servers is the listing.
func startRegistry(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv("REGISTRY", serversOf(ts).serve(http.FileServer(http.Dir(ts.MkAbs(args[0])))))
}

const secretARN = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:admin-token-AbCdEf"

// aws stands in for CloudFormation and Secrets Manager in eu-west-1. The stack prod describes the script's gateway, and bare has no outputs.
func startAWS(ts *testscript.TestScript, _ bool, _ []string) {
	url, token := ts.Getenv("URL"), ts.Getenv(tokenVariable)
	outputs := map[string]string{
		"bare": "",
		"prod": fmt.Sprintf(`<member><OutputKey>AdminUrl</OutputKey><OutputValue>%s/</OutputValue></member>
			<member><OutputKey>AdminTokenSecret</OutputKey><OutputValue>%s</OutputValue></member>`, url, secretARN),
	}
	ts.Setenv("AWS_ENDPOINT_URL", serversOf(ts).serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Target") == "secretsmanager.GetSecretValue" {
			if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), secretARN) {
				w.WriteHeader(http.StatusBadRequest)
			}
			fmt.Fprintf(w, `{"SecretString":%q}`, token)
			return
		}
		members, exists := outputs[r.FormValue("StackName")]
		if !exists || r.FormValue("Action") != "DescribeStacks" || !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/") {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `<ErrorResponse><Error><Code>ValidationError</Code><Message>Stack does not exist</Message></Error></ErrorResponse>`)
			return
		}
		fmt.Fprintf(w, `<DescribeStacksResponse><DescribeStacksResult><Stacks><member><StackStatus>CREATE_COMPLETE</StackStatus>
			<Outputs>%s</Outputs></member></Stacks></DescribeStacksResult></DescribeStacksResponse>`, members)
	})))
	ts.Setenv("AWS_ACCESS_KEY_ID", "testing")
	ts.Setenv("AWS_SECRET_ACCESS_KEY", "testing")
}

// dynamodb starts a stand-in whose three tables are $TABLES.
func startDynamo(ts *testscript.TestScript, _ bool, _ []string) {
	server := storetest.StartDynamo(serversOf(ts).t)
	for _, variable := range server.Environment() {
		name, value, _ := strings.Cut(variable, "=")
		ts.Setenv(name, value)
	}
	ts.Setenv("TABLES", server.Config+","+server.State+","+server.Audit)
}
