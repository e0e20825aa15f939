package admin

import (
	"context"
	"fmt"
	"strings"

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
		if _, err := r.server(in.Server); err != nil {
			return Accepted{}, err
		}
		if len(in.Digests) == 0 {
			return Accepted{}, Errorf(ErrInvalid, "give the digest of each definition to accept, as `mcpgate tools show` prints it")
		}
		changes, err := a.Fleet.Accept(ctx, in.Server, in.Digests)
		if err != nil {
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
