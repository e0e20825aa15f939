package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"mcpgate/internal/fleet/announce"
	"mcpgate/internal/fleet/registry"
	"mcpgate/internal/identity"
)

// Announced returns what the configured sources propose, as discovery last found them.
func (a *Admin) Announced(ctx context.Context, operator identity.Operator) (announce.Report, error) {
	return perform(ctx, a, operator, reading("sync:list", "").allTenants(), func(r *request) (announce.Report, error) {
		findings := announce.Findings{State: a.Fleet.State, Now: a.Now}
		return findings.Load(ctx, r.View)
	})
}

// SyncInput is the input of Sync.
type SyncInput struct {
	// Proposals are those that the operator picked, from Announced or registry.Compare.
	Proposals []registry.Proposal `json:"proposals"`
	// Confirm lets a credential go to a server's new origin.
	Confirm bool `json:"confirm,omitzero"`
	EditOptions
}

// Sync makes all of the proposed additions, moves and removals, or none.
func (a *Admin) Sync(ctx context.Context, operator identity.Operator, in SyncInput) (Edit, error) {
	var changes []string
	for _, p := range in.Proposals {
		changes = append(changes, fmt.Sprintf("%s %s", p.Change, p.Server.ID))
	}
	target := strings.Join(changes, ", ")
	return perform(ctx, a, operator, changing("server:sync", target).allTenants().unlessDryRun(in.EditOptions), func(r *request) (Edit, error) {
		if len(in.Proposals) == 0 {
			return Edit{}, Errorf(ErrInvalid, "pick at least one proposal")
		}
		return a.edit(ctx, r, in.EditOptions, func(d *draft) error {
			for _, p := range in.Proposals {
				if err := p.Apply(d.Document); errors.Is(err, registry.ErrStale) {
					return Errorf(ErrConflict, "%v", err)
				} else if err != nil {
					return Errorf(ErrInvalid, "%v", err)
				}
				if server := r.View.Server(p.Server.ID); p.Change == registry.Remove && server != nil {
					if err := d.dropGrants(r.View, server); err != nil {
						return err
					}
				}
			}
			d.confirmed = in.Confirm
			r.summarize("%s", target)
			return nil
		})
	})
}
