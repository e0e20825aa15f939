//go:build interop

package lambda_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/demo"
	"mcpgate/internal/host/lambda/door"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/test/interop"
	"mcpgate/internal/test/interop/lambda/standin"
)

// sampleEvents gives each file in events/ to the function that its name starts with, on an empty stack.
func sampleEvents(t *testing.T, moto string) {
	upstream := httptest.NewServer(demo.Notes())
	t.Cleanup(upstream.Close)
	d := deploy(t, moto, "samples", nil)

	// The upstream's address is all that differs from what a user sends.
	file := func(address string) []byte {
		in, err := standin.Sample(address)
		assert.NoError(t, err)
		return base64.StdEncoding.AppendEncode(nil, in.File.Data)
	}
	if !bytes.Contains(sample(t, "admin-apply"), file(standin.Address)) {
		t.Fatalf("events/admin-apply.json does not hold sample.yaml, which is %s", file(standin.Address))
	}

	var taken []string
	for _, step := range []struct {
		event  string
		status int // zero for a function that does not speak HTTP
		want   string
	}{
		{"admin-apply", http.StatusOK, `"version":1`},
		{"discovery-job", 0, `{"batchItemFailures":[]}`},
		{"gateway-initialize", http.StatusOK, `"protocolVersion":"2025-11-25"`},
		{"gateway-list", http.StatusOK, `"name":"notes__get_note"`},
		{"gateway-call", http.StatusOK, "Every call through mcpgate is checked and recorded."},
		{"admin-audit", http.StatusOK, `"action":"mcp:call:notes:get_note"`},
		{"gateway-approval", http.StatusOK, "https://adminfunctionurl.example.com/console/approvals/"},
		{"gateway-unauthenticated", http.StatusUnauthorized, `"error"`},
		{"gateway-jwks", http.StatusOK, `"kid":"mcpgate-assertion.0.`},
		{"auth-jwks", http.StatusNotFound, "no issuer has front: true"},
		{"health-tick", 0, `{"batchItemFailures":[]}`},
		{"health-job", 0, `{"batchItemFailures":[]}`},
		{"discovery-tick", 0, `{"batchItemFailures":[]}`},
		{"admin-status", http.StatusOK, `"state":"ready"`},
		{"seal-tick", 0, `"head":"`},
	} {
		name, _, _ := strings.Cut(step.event, "-")
		event := bytes.Replace(sample(t, step.event), file(standin.Address), file(upstream.Listener.Addr().String()), 1)
		eventually(t, func() error { return d.functions[name].gives(event, step.status, step.want) })
		taken = append(taken, step.event+".json")
	}
	files, err := os.ReadDir(interop.Path(t, "events"))
	assert.NoError(t, err)
	for _, f := range files {
		if !slices.Contains(taken, f.Name()) {
			t.Errorf("no step takes events/%s", f.Name())
		}
	}
	if ran := d.poll("CheckQueue", "health"); ran == 0 {
		t.Error("the tick queued no check")
	}

	for _, front := range []door.Door{door.URL, door.URLStreaming, door.HTTPAPI} {
		t.Run(string(front), func(t *testing.T) { throughDoor(t, d, front) })
	}
}

func (f *function) gives(event []byte, status int, want string) (err error) {
	var got string
	if status == 0 {
		var payload []byte
		payload, err = f.invoke(event)
		got = string(payload)
	} else {
		got, err = f.answer(event, status)
	}
	if err == nil && !strings.Contains(got, want) {
		err = fmt.Errorf("got %s, want %s in it", got, want)
	}
	return err
}

func throughDoor(t *testing.T, d *deployment, front door.Door) {
	changed := map[string]string{"MCPGATE_FRONT_DOOR": string(front)}
	client := gatetest.NewClient(t, d.start(t, "gateway", changed).url(front.Streams()), standin.Key)

	// A result that is larger than any buffer, and needs escaping.
	text := strings.Repeat(`"é\ `, 20_000)
	saved := outcome(t, "ok", func() gatetest.Reply {
		return client.Modern("").Call("notes__save_note", fmt.Sprintf(`{"title":"long","text":%s}`, wire.Quote(text)))
	})
	if got := saved.Result.Object("structuredContent").Text("text"); got != text {
		t.Errorf("%d bytes came back as %d", len(text), len(got))
	}
	// The header Mcp-Name must match the name, comma and all, for the call to get as far as the look-up.
	outcome(t, fmt.Sprint(wire.CodeInvalidParams), func() gatetest.Reply { return client.Modern("").Call("a,b", "") })
	outcome(t, "HTTP 202", func() gatetest.Reply {
		return client.Do(http.MethodPost, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	})
	if held := client.Do(http.MethodGet, ""); held.Status != http.StatusMethodNotAllowed {
		t.Errorf("a request for a held stream got %d", held.Status)
	}
	// The door renames the challenge, so the body has to give the reason.
	refused := client.With("Authorization", "Bearer wrong").Call("notes__list_notes", "")
	if refused.Status != http.StatusUnauthorized || refused.Header.Get("X-Amzn-Remapped-WWW-Authenticate") == "" || !strings.Contains(refused.Body, "key") {
		t.Errorf("a wrong key got %v %s", refused.Header, refused.Body)
	}
	streamed := outcome(t, "ok", func() gatetest.Reply { return client.With("Accept", "text/event-stream").Call("notes__list_notes", "") })
	if kind := streamed.Header.Get("Content-Type"); kind != "text/event-stream" {
		t.Errorf("a client that takes only a stream got %s", kind)
	}

	// The admin function never streams, and holds a configuration to the gateway's door.
	slow, err := standin.Sample(standin.Address)
	assert.NoError(t, err)
	slow.File.Data, slow.DryRun = bytes.Replace(slow.File.Data, []byte("enabled: true"), []byte("timeout: 45s"), 1), true
	operator := operatorOf(d.start(t, "admin", changed))
	eventually(t, func() error {
		_, err := api.Apply(t.Context(), operator, slow)
		if front != door.HTTPAPI {
			return err
		} else if !strings.Contains(fmt.Sprint(err), "front door") {
			return fmt.Errorf("a timeout of 45 s gave: %w", err)
		}
		return nil
	})
}

func TestMakeLocal(t *testing.T) {
	address, file := interop.FreeAddress(t), filepath.Join(t.TempDir(), "local", "env.json")
	cmd := interop.Command(t, interop.Build(t, "mcpgate/internal/test/interop/lambda/local"),
		"-listen", address.String(), "-host", "127.0.0.1", "-python", interop.Tool(t, "python"), "-out", file)
	cmd.Dir = interop.Path(t, "")
	local := interop.Start(t, cmd)
	local.Await("its instructions", func() bool { return strings.Contains(local.Output(), "sam local invoke") })

	text, err := os.ReadFile(file)
	assert.NoError(t, err)
	var env struct{ Parameters map[string]string }
	assert.NoError(t, json.Unmarshal(text, &env))
	gateway, admin := startFunction(t, binary(t, "gateway"), env.Parameters), startFunction(t, binary(t, "admin"), env.Parameters)
	eventually(t, func() error { return gateway.gives(sample(t, "gateway-call"), http.StatusOK, "checked and recorded") })
	eventually(t, func() error { return admin.gives(sample(t, "admin-audit"), http.StatusOK, `"outcome":"ok"`) })
}
