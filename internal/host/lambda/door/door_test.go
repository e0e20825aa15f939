package door_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"mcpgate/internal/host/lambda/door"
	"mcpgate/internal/host/lambda/door/doortest"
	"mcpgate/internal/test/assert"
)

func each(t *testing.T, test func(*testing.T, door.Door)) {
	for _, d := range []door.Door{door.URL, door.URLStreaming, door.HTTPAPI} {
		t.Run(string(d), func(t *testing.T) { test(t, d) })
	}
}

func event(t *testing.T, method, target, body string) events.APIGatewayV2HTTPRequest {
	t.Helper()
	e, err := doortest.Event(httptest.NewRequest(method, "https://gate.example.com"+target, strings.NewReader(body)))
	assert.NoError(t, err)
	return e
}

type answer struct {
	status     int
	header     http.Header
	body, logs string
	payload    int
}

func send(t *testing.T, d door.Door, e events.APIGatewayV2HTTPRequest, handler http.HandlerFunc) answer {
	t.Helper()
	var logs bytes.Buffer
	reply, err := d.Serve(handler, slog.New(slog.NewTextHandler(&logs, nil)))(t.Context(), e)
	assert.NoError(t, err)
	payload, err := io.ReadAll(reply)
	assert.NoError(t, err)
	response, err := doortest.Response(payload, d.Streams())
	assert.NoError(t, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(body), logs.String(), len(payload)}
}

func TestRequestArrivesAsSent(t *testing.T) {
	each(t, func(t *testing.T, d door.Door) {
		const body = "\xff\x00 not text"
		e := event(t, http.MethodPut, "/v1/a?q=1%2C2&q=3", body)
		e.Cookies = []string{"a=1", "b=2"}
		e.Headers = map[string]string{"mcp-name": "a,b, c", "cookie": "a=1; b=2", "host": "forged.example.com"}
		got := send(t, d, e, func(w http.ResponseWriter, r *http.Request) {
			if names := r.Header.Values("Mcp-Name"); !slices.Equal(names, []string{"a,b, c"}) {
				t.Errorf("Mcp-Name = %q", names)
			}
			if cookies := r.Cookies(); len(cookies) != 2 || cookies[1].Value != "2" {
				t.Errorf("cookies = %v", cookies)
			}
			if r.Method != http.MethodPut || r.Host != "gate.example.com" || r.URL.EscapedPath() != "/v1/a" ||
				!slices.Equal(r.URL.Query()["q"], []string{"1,2", "3"}) || r.ContentLength != int64(len(body)) {
				t.Errorf("request = %s %s at %s, of %d bytes", r.Method, r.URL, r.Host, r.ContentLength)
			}
			_, _ = io.Copy(w, r.Body)
		})
		if got.status != http.StatusOK || got.body != body {
			t.Errorf("echo = %d %q", got.status, got.body)
		}
	})
}

func TestAPathIsDecodedOnce(t *testing.T) {
	each(t, func(t *testing.T, d door.Door) {
		for _, name := range []string{"a b", "100%", "%41", "%252F", "a#b", "a+b;c", "caf\u00e9", `a\b`, "a\nb", "a/b"} {
			path := "/v1/" + url.PathEscape(name)
			e := assert.OK(doortest.EventAt(d, httptest.NewRequest(http.MethodGet, "https://gate.example.com"+path+"?q=%2541", nil)))(t)
			got := send(t, d, e, func(w http.ResponseWriter, r *http.Request) {
				if d != door.HTTPAPI && r.URL.EscapedPath() != path {
					t.Errorf("%s came as %s", path, r.URL.EscapedPath())
				}
				_, _ = io.WriteString(w, r.URL.Path+" "+r.URL.Query().Get("q"))
			})
			assert.Equal(t, got.body, "/v1/"+name+" %41", "the path and the query")
		}
	})
}

func TestReplyKeepsHeadersAndCookies(t *testing.T) {
	each(t, func(t *testing.T, d door.Door) {
		cookies := []string{"a=1; Expires=Thu, 01 Jan 2037 00:00:00 GMT", "b=2"}
		got := send(t, d, event(t, http.MethodGet, "/", ""), func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Set-Cookie"], w.Header()["Vary"] = cookies, []string{"Origin", "Accept"}
			w.WriteHeader(http.StatusTeapot)
			_, _ = io.WriteString(w, "<html>é \u2028")
		})
		if !slices.Equal(got.header.Values("Set-Cookie"), cookies) || strings.ReplaceAll(got.header.Get("Vary"), " ", "") != "Origin,Accept" {
			t.Errorf("header = %v", got.header)
		}
		if got.status != http.StatusTeapot || got.body != "<html>é \u2028" || !strings.HasPrefix(got.header.Get("Content-Type"), "text/html") {
			t.Errorf("reply = %+v", got)
		}
	})
}

func TestReplyWithoutBody(t *testing.T) {
	each(t, func(t *testing.T, d door.Door) {
		for _, status := range []int{0, http.StatusAccepted, http.StatusNoContent, http.StatusFound} {
			got := send(t, d, event(t, http.MethodPost, "/mcp", "{}"), func(w http.ResponseWriter, _ *http.Request) {
				if status != 0 {
					w.Header().Set("Content-Length", "0")
					w.WriteHeader(status)
				}
			})
			wantStatus, wantBody := max(status, http.StatusOK), ""
			if d.Streams() {
				if wantBody = "\n"; status == http.StatusNoContent {
					wantStatus = http.StatusOK
				}
				if length := got.header.Get("Content-Length"); length != "" {
					t.Errorf("a stream states the length %s", length)
				}
			}
			if got.status != wantStatus || got.body != wantBody {
				t.Errorf("status %d came out as %d %q", status, got.status, got.body)
			}
		}
	})
}

func TestPanicIsAnErrorReply(t *testing.T) {
	each(t, func(t *testing.T, d door.Door) {
		got := send(t, d, event(t, http.MethodGet, "/", ""), func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Set-Cookie", "session=1")
			w.WriteHeader(http.StatusCreated)
			panic("the cause")
		})
		if got.status != http.StatusInternalServerError || strings.Contains(got.body, "the cause") || got.header.Get("Set-Cookie") != "" {
			t.Errorf("reply = %+v", got)
		}
		if !strings.Contains(got.logs, "level=ERROR") || !strings.Contains(got.logs, "the cause") {
			t.Errorf("log = %s", got.logs)
		}
	})
}

func TestMalformedRequest(t *testing.T) {
	each(t, func(t *testing.T, d door.Door) {
		path, body := event(t, http.MethodGet, "/", ""), event(t, http.MethodPost, "/", "")
		path.RawPath, body.Body, body.IsBase64Encoded = "/%zz", "not base64!", true
		for _, e := range []events.APIGatewayV2HTTPRequest{path, body} {
			if d == door.HTTPAPI && e.RawPath == path.RawPath {
				continue // There it is what a client sent as /%25zz.
			}
			if got := send(t, d, e, func(http.ResponseWriter, *http.Request) { t.Error("it was served") }); got.status != http.StatusBadRequest {
				t.Errorf("status = %d", got.status)
			}
		}
		if _, err := d.Serve(nil, nil)(t.Context(), events.APIGatewayV2HTTPRequest{}); err == nil || !strings.Contains(err.Error(), "2.0") {
			t.Errorf("an event of another kind gave %v", err)
		}
	})
}

func TestBufferedReplyFitsLambda(t *testing.T) {
	reply := func(body string) answer {
		return send(t, door.URL, event(t, http.MethodGet, "/", ""), func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	quotes := strings.Repeat(`"`, door.URL.MaxResult()+64<<10) // the worst to escape, with room for its envelope
	if got := reply(quotes); got.body != quotes || got.payload > 6<<20 {
		t.Errorf("the largest result came out as %d, with %d bytes in a payload of %d", got.status, len(got.body), got.payload)
	}
	for _, unit := range []string{"a€\"😀\n", "a\xff"} { // The first has characters across the ends of the pieces in which it is encoded.
		if body := strings.Repeat(unit, 100_001); reply(body).body != body {
			t.Errorf("a long body of %q was changed", unit)
		}
	}
	if got := reply(strings.Repeat("a", 6<<20)); got.status != http.StatusInternalServerError || !strings.Contains(got.body, "6 MiB") || !strings.Contains(got.logs, "too large") {
		t.Errorf("a reply over the limit came out as %d %.100q", got.status, got.body)
	}
}

func TestBufferedDoorCannotFlush(t *testing.T) {
	got := send(t, door.HTTPAPI, event(t, http.MethodHead, "/", ""), func(w http.ResponseWriter, r *http.Request) {
		if http.NewResponseController(w).Flush() == nil {
			t.Error("the writer claims to flush")
		}
		if deadline, ok := r.Context().Deadline(); !ok || time.Until(deadline) >= 30*time.Second {
			t.Errorf("the deadline is %v, after API Gateway's", deadline)
		}
		_, _ = w.Write([]byte{0xff})
	})
	if got.body != "" {
		t.Errorf("HEAD has the body %q", got.body)
	}
}

// startStream returns the runtime's end of a streamed reply, and a reader of it past the headers.
func startStream(t *testing.T, handler http.HandlerFunc) (io.Closer, *bufio.Reader) {
	t.Helper()
	reply, err := door.URLStreaming.Serve(handler, slog.New(slog.DiscardHandler))(t.Context(), event(t, http.MethodGet, "/", ""))
	assert.NoError(t, err)
	// The runtime streams only what it cannot marshal.
	if _, err := json.Marshal(reply); err == nil {
		t.Fatal("the reply would be sent as JSON")
	}
	body := bufio.NewReader(reply)
	for range 8 {
		if _, err := body.ReadBytes(0); err != nil {
			t.Fatal(err)
		}
	}
	return reply.(io.Closer), body
}

func TestStreamIsLiveAndEndsWithTheHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, recorded := time.Now(), false
		_, body := startStream(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "progress\n")
			w.(http.Flusher).Flush()
			time.Sleep(time.Minute)
			_, _ = io.WriteString(w, "result\n")
			time.Sleep(time.Second)
			recorded = true
		})
		if line, _ := body.ReadString('\n'); line != "progress\n" || time.Since(began) > 0 {
			t.Errorf("got %q after %s", line, time.Since(began))
		}
		if rest, err := io.ReadAll(body); string(rest) != "result\n" || err != nil || !recorded {
			t.Errorf("the stream ended with %q, %v; the handler had returned: %t", rest, err, recorded)
		}
	})
}

func TestClosingAStreamWaitsForTheHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorded := false
		reply, _ := startStream(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, "never read")
			<-r.Context().Done()
			time.Sleep(time.Second)
			recorded = true
		})
		if err := reply.Close(); err != nil || !recorded {
			t.Errorf("Close gave %v; the handler had returned: %t", err, recorded)
		}
	})
}

func TestPanicMidStreamIsNotACleanEnd(t *testing.T) {
	_, body := startStream(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "half")
		panic("the cause")
	})
	if got, err := io.ReadAll(body); string(got) != "half" || err == nil {
		t.Errorf("the stream ended with %q, %v", got, err)
	}
}

func TestParse(t *testing.T) {
	if _, err := door.Parse("alb"); err == nil || !strings.Contains(err.Error(), "url, url-streaming or http-api") {
		t.Errorf("Parse gave %v", err)
	}
}
