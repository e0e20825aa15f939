package gateway

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
)

// A ClientSession is what a client before 2026-07-28 said in its handshake. The client carries it as its session id,
// encrypted and bound to its caller, so that any instance can read it. The zero value stands for no session.
type ClientSession struct {
	ID           string         `json:"id"`
	Revision     wire.Revision  `json:"revision"`
	Capabilities jsontext.Value `json:"capabilities"`

	unopened error // why the id that a request gave could not be read
}

const clientSessionPurpose = "client-session"

// StartClientSession returns the id of a new session, or "" if the encryption key cannot be loaded: a client can do without one.
func (g *Gateway) StartClientSession(ctx context.Context, r *Request, revision wire.Revision, capabilities wire.Object) string {
	session := ClientSession{ID: rand.Text(), Revision: revision, Capabilities: knownCapabilities(capabilities).JSON()}
	id, err := g.Box.EncryptJSON(ctx, clientSessionPurpose, session, []byte(r.Caller.ID()))
	if err != nil {
		g.Logger.Warn("a client got no session id", "error", err)
	}
	return id
}

// OpenClientSession reads a session id. One that does not open for the request's caller counts as absent,
// except to a server whose sessions follow the client's.
func (g *Gateway) OpenClientSession(ctx context.Context, r *Request, id string) (session ClientSession) {
	if id == "" {
		return session
	}
	if err := g.Box.DecryptJSON(ctx, clientSessionPurpose, id, []byte(r.Caller.ID()), &session); err != nil {
		return ClientSession{unopened: err}
	}
	return session
}

const ruleClientSession = "session"

// require refuses a call whose id did not open. Served in another session, it would meet another client's state.
func (s ClientSession) require() error {
	if errors.Is(s.unopened, secret.ErrDecrypt) {
		return refusal.New(refusal.PolicyDenied, ruleClientSession, "Session not found. Nothing was sent. Initialize a new session.")
	}
	return s.unopened
}

// SessionNotFound reports whether the call was refused for its session id.
func (a *Answer) SessionNotFound() bool { return a.rule == ruleClientSession }
