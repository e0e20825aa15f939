//go:build interop

// Package lambda_test runs the functions' binaries under Lambda's runtime interface emulator.
package lambda_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/host/lambda/door/doortest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/interop"
)

// A function is a binary under the emulator, which starts it at the first invocation.
type function struct {
	*interop.Process
	t       testing.TB
	pid     int // the emulator's
	address interop.Address
	turn    sync.Mutex // The emulator crashes if invocations overlap.
}

var built sync.Map // of a function's name, to what builds it once

// binary builds a function as `sam build` does, but for this machine, and returns its path.
func binary(t testing.TB, name string) string {
	t.Helper()
	project, dir := interop.Path(t, ""), interop.Path(t, "bin/interop/lambda/"+name)
	once, _ := built.LoadOrStore(name, sync.OnceValues(func() ([]byte, error) {
		target := "build-" + strings.ToUpper(name[:1]) + name[1:] + "Function"
		return exec.Command("make", "-C", project, target, "LAMBDA_OS="+runtime.GOOS, "LAMBDA_ARCH="+runtime.GOARCH, "ARTIFACTS_DIR="+dir).CombinedOutput()
	}))
	if output, err := once.(func() ([]byte, error))(); err != nil {
		t.Fatalf("building the %s function: %v\n%s", name, err, output)
	}
	return filepath.Join(dir, "bootstrap")
}

func startFunction(t testing.TB, binary string, variables map[string]string) *function {
	t.Helper()
	f := &function{t: t, address: interop.FreeAddress(t)}
	cmd := interop.Command(t, "aws-lambda-rie", "--log-level", "error",
		"--runtime-interface-emulator-address", f.address.String(), "--runtime-api-address", interop.FreeAddress(t).String(), binary)
	cmd.Env = append(cmd.Env, "AWS_SAM_LOCAL=true")
	for name, value := range variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	f.Process, f.pid = interop.Start(t, cmd), cmd.Process.Pid
	f.AwaitPort(f.address)
	return f
}

// invoke returns what the function answers to an event.
func (f *function) invoke(event []byte) ([]byte, error) {
	f.turn.Lock()
	defer f.turn.Unlock()
	response, err := http.Post(f.address.URL()+"/2015-03-31/functions/function/invocations", "application/json", bytes.NewReader(event))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	payload, err := io.ReadAll(response.Body)
	// The emulator reports a handler's error with a 200.
	if response.StatusCode != http.StatusOK || bytes.HasPrefix(payload, []byte(`{"error`)) {
		return nil, fmt.Errorf("the function failed: %s %s", response.Status, payload)
	}
	return payload, err
}

// work invokes a queue's or a schedule's function. A message that it gives back is an error.
func (f *function) work(event []byte) error {
	payload, err := f.invoke(event)
	if bytes.Contains(payload, []byte("itemIdentifier")) {
		return fmt.Errorf("a job failed: %s", payload)
	}
	return err
}

// serve invokes an HTTP function.
func (f *function) serve(event []byte, streamed bool) (*http.Response, error) {
	payload, err := f.invoke(event)
	if err != nil {
		return nil, err
	}
	return doortest.Response(payload, streamed)
}

// answer is serve for the body of a reply that must have the given status.
func (f *function) answer(event []byte, status int) (string, error) {
	response, err := f.serve(event, false)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != status {
		return "", fmt.Errorf("got status %d, want %d: %s", response.StatusCode, status, body)
	}
	return string(body), err
}

// url returns the address of a front door to the function.
func (f *function) url(streamed bool) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event, err := doortest.Event(r)
		var response *http.Response
		if err == nil {
			response, err = f.serve(encode(f.t, event), streamed)
		}
		if err != nil {
			f.t.Errorf("%s %s: %v", r.Method, r.URL, err)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer response.Body.Close()
		maps.Copy(w.Header(), response.Header)
		w.WriteHeader(response.StatusCode)
		_, _ = io.Copy(w, response.Body)
	}))
	f.t.Cleanup(server.Close)
	return server.URL
}

func sample(t testing.TB, name string) []byte {
	t.Helper()
	event, err := os.ReadFile(interop.Path(t, "events/"+name+".json"))
	assert.NoError(t, err)
	return event
}

func encode(t testing.TB, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	assert.NoError(t, err)
	return text
}

// eventually repeats a step until it succeeds. Caches take seconds to notice a change,
// and on a busy machine moto can miss the second that a store operation gets.
func eventually(t testing.TB, step func() error) {
	t.Helper()
	deadline, last := time.Now().Add(time.Minute), ""
	for err := step(); err != nil; err = step() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		if err.Error() != last {
			last = err.Error()
			t.Logf("trying again after: %.300s", last)
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// result is eventually for a step that returns something.
func result[T any](t testing.TB, step func() (T, error)) (value T) {
	t.Helper()
	eventually(t, func() (err error) {
		value, err = step()
		return err
	})
	return value
}
