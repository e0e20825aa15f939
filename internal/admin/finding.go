package admin

import (
	"context"
	"fmt"
	"slices"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/upstream/catalog"
)

// Scan reviews the stored definitions of one server or of all, the most severe finding first.
func (a *Admin) Scan(ctx context.Context, operator identity.Operator, q ServerQuery) (Page[scan.Finding], error) {
	return perform(ctx, a, operator, reading("server:scan", q.Server), func(r *request) (page Page[scan.Finding], _ error) {
		if _, err := r.serverOrAll(q.Server); err != nil {
			return page, err
		}
		review := func() ([]scan.Finding, error) { return a.findings(ctx, r, q.Server) }
		return acrossPages(a, r, q.Paging, q.Server, review, func(findings []scan.Finding) (Page[scan.Finding], error) { return paginateInOrder(findings, q.Paging) })
	})
}

// findings returns those of one server, or with "" of all. Two rules compare servers, so all are read even for one.
func (a *Admin) findings(ctx context.Context, r *request, id string) ([]scan.Finding, error) {
	servers := r.servers()
	reviewed := make([]scan.Server, len(servers))
	err := parallel(servers, func(i int, server *config.Server) error {
		s, err := a.loadServerView(ctx, r, server)
		if err == nil && server.ID == id && s.protocol() == nil {
			return undiscovered(server.ID)
		}
		reviewed[i] = s.forScan(append(s.advertised(), s.offers().all...)...)
		reviewed[i].Entry, reviewed[i].OnlyCompared = server, id != "" && server.ID != id
		return err
	})
	if err != nil {
		return nil, err
	}
	return scan.Review(reviewed), nil
}

// instructionWarnings are the scanner's findings in the instructions that a draft allows. Those are pinned as they stand.
func (a *Admin) instructionWarnings(ctx context.Context, r *request, d *draft) (warnings []string) {
	for i := range d.Servers {
		before := r.View.Server(d.Servers[i].ID)
		if !d.Servers[i].AllowInstructions || before == nil || before.AllowInstructions {
			continue
		}
		s, err := a.loadServerView(ctx, r, before)
		if err != nil {
			continue // An edit must work on a bad day too.
		}
		instructions := slices.DeleteFunc(s.offers().all, func(offer *catalog.Served) bool { return offer.Type != catalog.Instructions })
		for _, f := range scan.Review([]scan.Server{s.forScan(instructions...)}) {
			warnings = append(warnings, fmt.Sprintf("server %s: in its instructions, which agents are now given, the scanner finds (%s): %s", before.ID, f.Severity, f.Message))
		}
	}
	return warnings
}
