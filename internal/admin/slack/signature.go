package slack

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const (
	headerTimestamp = "X-Slack-Request-Timestamp"
	headerSignature = "X-Slack-Signature"
	// window is how far a request's timestamp may be from now, either way.
	window = 5 * time.Minute
)

// verify follows https://docs.slack.dev/authentication/verifying-requests-from-slack.
func verify(header http.Header, body []byte, secret string, now time.Time) bool {
	timestamp := header.Get(headerTimestamp)
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if secret == "" || err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > window {
		return false
	}
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "v0:%s:%s", timestamp, body)
	return hmac.Equal([]byte(header.Get(headerSignature)), fmt.Appendf(nil, "v0=%x", mac.Sum(nil)))
}
