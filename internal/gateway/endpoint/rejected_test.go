package endpoint_test

import (
	"net/http"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func TestTheRefusalOfACredentialAnswersItsRequest(t *testing.T) {
	g, _, _ := gatetest.Setup{}.Start(t)
	stranger := gatetest.NewClient(t, g.URL, "not-a-key-of-this-gateway")
	const ping = `{"jsonrpc":"2.0","id":"seven","method":"ping"}`
	assert.Contains(t, stranger.Do(http.MethodPost, ping).WantStatus(t, http.StatusUnauthorized).Body, `"id":"seven"`, "not known")
	for _, body := range []string{"", "{", ping + strings.Repeat(" ", 64<<10)} {
		reply := stranger.Do(http.MethodPost, body).WantStatus(t, http.StatusUnauthorized)
		assert.Contains(t, reply.Body, "not known")
		assert.NotContains(t, reply.Body, "seven")
	}
}
