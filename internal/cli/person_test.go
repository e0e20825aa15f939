package cli

import (
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"mcpgate/internal/identity/issuertest"
)

// token SUBJECT NAME starts an issuer at $ISSUER, and puts a token of its for the gateway in $KEY.
func issueToken(ts *testscript.TestScript, _ bool, args []string) {
	issuer := issuertest.New(serversOf(ts).t, time.Now)
	ts.Setenv("ISSUER", issuer.URL)
	ts.Setenv("KEY", issuer.Token(ts.Getenv("URL")+"/mcp", issuertest.Claims{"sub": args[0], "email": args[1], "groups": []string{"support"}}))
}
