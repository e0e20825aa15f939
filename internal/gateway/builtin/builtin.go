// Package builtin defines the gateway's own tools, prompts and resources.
// Package gateway lists, checks and records them like an upstream's.
package builtin

import (
	"context"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
)

// A Handler answers a call inside the gateway.
type Handler func(ctx context.Context, arguments jsontext.Value) (wire.Object, error)

// An Item is one tool, prompt or resource.
type Item struct {
	Public     string         // the name or URI that a client asks for
	Name       string         // as records have it
	Definition jsontext.Value // as lists show it
	Handler    Handler
}

// A Set is what the gateway offers to one caller.
type Set struct {
	View   *config.View
	Caller identity.Caller
	Access policy.Access

	// WaitForApproval returns one of the caller's requests, once it is decided or the limit has passed.
	WaitForApproval func(ctx context.Context, id string, limit time.Duration) (*approval.Request, error)
	// Count returns how many servers and tools the caller can use.
	Count func(context.Context) (servers, tools int, err error)
	Now   func() time.Time
}

// Handler returns that of one of the caller's prompts or resources, by its public name or URI.
func (s Set) Handler(public string) Handler {
	items := s.Prompts
	if strings.HasPrefix(public, policy.OwnScheme) {
		items = s.Resources
	}
	for _, item := range items() {
		if item.Public == public {
			return item.Handler
		}
	}
	return nil
}
