package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/upstream/catalog"
)

// AcceptInput is the input of AcceptTools.
type AcceptInput struct {
	Server string `json:"-" path:"id"`
	// Digests holds the Digest of each Change that the operator was shown, by its Original name.
	Digests map[string]string `json:"digests"`
}

// Accepted lists the pins that moved.
type Accepted struct {
	Changes []catalog.Change `json:"changes"`
}

// AcceptTools moves pins to exactly the definitions that were shown. If the server has changed any again, none moves.
func (a *Admin) AcceptTools(ctx context.Context, operator identity.Operator, in AcceptInput) (Accepted, error) {
	return perform(ctx, a, operator, changing("tool:accept", in.Server).allTenants(), func(r *request) (Accepted, error) {
		server, err := r.server(in.Server)
		if err != nil {
			return Accepted{}, err
		}
		if len(in.Digests) == 0 {
			return Accepted{}, Errorf(ErrInvalid, "give the digest of each definition to accept, as `mcpgate tools show` prints it")
		}
		changes, err := a.Fleet.Accept(ctx, in.Server, in.Digests)
		if errors.Is(err, catalog.ErrNotAcceptable) {
			return Accepted{}, a.whyNotAccepted(ctx, r, server, in.Digests, err)
		} else if err != nil {
			return Accepted{}, err
		}
		moves := []string{fmt.Sprintf("accepted %d definitions", len(changes))}
		for _, change := range changes {
			moves = append(moves, fmt.Sprintf("%s at %s", r.View.PublicName(in.Server, change.Tool), change.To))
		}
		r.summarize("%s", strings.Join(moves, "; "))
		return Accepted{Changes: changes}, nil
	})
}

// whyNotAccepted adds the differences from what was seen. The code stays ErrConflict, which clients of this operation expect.
func (a *Admin) whyNotAccepted(ctx context.Context, r *request, server *config.Server, digests map[string]string, cause error) error {
	s, err := a.loadServerView(ctx, r, server)
	if err != nil {
		return cause
	}
	stale, ok := errors.AsType[*Error](a.checkSeen(ctx, s, slices.Sorted(maps.Keys(digests)), slices.Collect(maps.Values(digests))))
	if !ok {
		return cause
	}
	stale.Code = ErrConflict
	return stale
}
