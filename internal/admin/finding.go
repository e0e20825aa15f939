package admin

import (
	"context"
	"slices"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// Scan reviews the stored definitions of one server or of all, the most severe finding first.
func (a *Admin) Scan(ctx context.Context, operator identity.Operator, q ServerQuery) (Page[scan.Finding], error) {
	return perform(ctx, a, operator, reading("server:scan", q.Server), func(r *request) (page Page[scan.Finding], _ error) {
		if _, err := r.serverOrAll(q.Server); err != nil {
			return page, err
		}
		// Two rules compare servers, so all are read even for one.
		servers := r.servers()
		reviewed := make([]scan.Server, len(servers))
		err := parallel(servers, func(i int, server *config.Server) error {
			s, err := a.loadServerView(ctx, r, server)
			if err == nil && server.ID == q.Server && s.protocol() == nil {
				return undiscovered(server.ID)
			}
			reviewed[i] = s.forScan(append(s.advertised(), s.offers().all...)...)
			return err
		})
		if err != nil {
			return page, err
		}
		findings := slices.DeleteFunc(scan.Review(reviewed), func(f scan.Finding) bool { return q.Server != "" && f.Server != q.Server })
		return paginateInOrder(findings, q.Paging)
	})
}
