package slack

import (
	"encoding/json"
	"net/http"
	"net/url"
	"testing"
	"time"

	"mcpgate/internal/notice"
	"mcpgate/internal/notice/slacktest"
)

// A click is spent under its signature, so that must have one spelling.
func FuzzOnlyWhatWasSignedVerifies(f *testing.F) {
	now := time.Unix(1_800_000_000, 0)
	signed := slacktest.Sign("payload=1:2", "secret", now)
	f.Add(signed.Timestamp, signed.Signature, signed.Body)
	f.Add(signed.Timestamp+":payload=1", signed.Signature, "2")
	f.Fuzz(func(t *testing.T, timestamp, signature, body string) {
		given := slacktest.Request{Body: body, Timestamp: timestamp, Signature: signature}
		if verify(http.Header{headerTimestamp: {timestamp}, headerSignature: {signature}}, []byte(body), "secret", now) != (given == signed) {
			t.Fatalf("the verdict on %+v is wrong", given)
		}
	})
}

func FuzzAClickApprovesOnlyByItsButton(f *testing.F) {
	for _, label := range []string{notice.Approve, notice.Deny} {
		f.Add(`{"type":"block_actions","user":{"id":"U1"},"message":{"blocks":[{"type":"section","text":{"type":"plain_text","text":"a"}},{"type":"actions","elements":[{}]}]},` +
			`"actions":[{"action_id":"` + label + `","value":"{}","text":{"text":"` + label + `"}}]}`)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		c := parseClick([]byte(url.Values{"payload": {payload}}.Encode()))
		if c == nil {
			return
		}
		if label := c.Actions[0].Label.Text; !json.Valid([]byte(payload)) || label != map[bool]string{true: notice.Approve, false: notice.Deny}[c.approve] {
			t.Fatalf("%s is read as %+v", payload, c)
		}
		if _, err := json.Marshal(notice.Outcome(c.Message.Blocks, "Approved.")); err != nil {
			t.Fatal(err)
		}
	})
}
