package filter_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/filter"
)

// A fixedReply is a service that always says the same.
type fixedReply []byte

func (r fixedReply) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(r))}, nil
}

func FuzzAServiceCanOnlyTakeOut(f *testing.F) {
	f.Add([]byte(`{"findings":[{"text":0,"value":"aa","kind":"name"},{"text":1,"value":"é\""}]}`))
	f.Add([]byte(`{"findings":[],"block":false}`))
	const message = `["aaa b","\u00e9\"\ud83d\ude00 RED"]`
	rest := regexp.MustCompile(`^a{0,3} ?b?$|^é?"?😀? ?R?E?D?$`)
	f.Fuzz(func(t *testing.T, reply []byte) {
		set := filter.NewLibrary([]config.Filter{{ID: "mine", URL: "https://service.test"}}, filter.Network{
			Client: func(bool) *http.Client { return &http.Client{Transport: fixedReply(reply)} },
			Expand: func(_ context.Context, text string) (string, error) { return text, nil },
			Now:    time.Now,
		}).Set([]string{"mine"})
		out, found, err := set.Apply(t.Context(), []byte(message), filter.Data, filter.Subject{})
		if err != nil {
			return
		}
		var texts []string
		if !json.Valid(reply) || found == nil && string(out) != message || json.Unmarshal(bytes.ReplaceAll(out, []byte("[REDACTED]"), nil), &texts) != nil ||
			len(texts) != 2 || !rest.MatchString(texts[0]) || !rest.MatchString(texts[1]) {
			t.Fatalf("%q made %s", reply, out)
		}
	})
}
