package authserver_test

import (
	"io"
	"net/http"
	"testing"

	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// With no challenge to follow, Gemini CLI reads only the root's document, and holds it to RFC 9728, section 3.3.
func TestEachDocumentNamesTheResourceThatItWasAskedOf(t *testing.T) {
	c := gatetest.Setup{}.Company(gatetest.New(t))
	for _, path := range []string{"", "/mcp", "/mcp/broker"} {
		response, err := http.Get(c.URL + discovery.ResourcePath + path)
		assert.NoError(t, err)
		body := assert.Must(io.ReadAll(response.Body))
		response.Body.Close()
		assert.Contains(t, string(body), `"resource":"`+c.URL+path+`"`, `"authorization_servers":["`+c.URL+`"]`)
	}
}
