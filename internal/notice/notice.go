// Package notice tells each tenant, in Slack or at a webhook, of what needs a person.
// A notice waits in the state table until its destination has taken it, or it is lost.
package notice

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// A Status says where an undelivered notice stands. A delivered one is not kept.
type Status string

// The statuses.
const (
	Pending Status = "pending"
	Lost    Status = "lost"
)

// Retention is how long a lost notice is kept.
const Retention = 7 * 24 * time.Hour

// A Notice is one message to one destination, as an operator sees it.
type Notice struct {
	ID          string            `json:"id"` // the same in every attempt
	Status      Status            `json:"status"`
	Tenant      string            `json:"tenant"`
	Destination string            `json:"destination"`
	Kind        config.NoticeKind `json:"kind"`
	Summary     string            `json:"summary"`
	Created     time.Time         `json:"created"`
	Attempts    int               `json:"attempts"`
	Due         time.Time         `json:"due,omitzero"`   // of the next attempt
	Error       string            `json:"error,omitzero"` // of the last one. It holds no part of the URL.
}

// A record is a stored notice. It has a Request or Items, unless it is a test.
type record struct {
	Notice      Notice            `json:"notice"`
	TenantSince int               `json:"tenant_since,omitzero"`
	Request     *approval.Request `json:"request,omitzero"` // masked as a record is
	Items       []Item            `json:"items,omitempty"`
	More        int               `json:"more,omitzero"` // the items that were left out
}

func partition(status Status) string { return "notice#" + string(status) }

func (r *record) key() store.Key {
	return store.Key{Partition: partition(r.Notice.Status), Sort: r.Notice.ID}
}

// An Outbox keeps notices and delivers them. Set its fields before first use.
type Outbox struct {
	State store.Table
	// View reads the configuration afresh: a cached one could lack a new destination, whose notice would be dropped.
	View      func(context.Context) (*config.View, error)
	Events    *event.Bus
	Approvals *approval.Store
	Secrets   *secret.Resolver
	Guard     *egress.Guard
	// Enqueue has Deliver called for a notice once it is due.
	Enqueue func(ctx context.Context, id string, due time.Time) error
	Now     func() time.Time
	Logger  *slog.Logger
}

// newRecord derives the id from the cause, so that whoever makes the notice again makes the same one.
func newRecord(view *config.View, tenant, destination string, kind config.NoticeKind, cause string, created time.Time) *record {
	created = created.UTC()
	digest := wire.Digest(wire.MustMarshal([]string{tenant, destination, string(kind), cause}))
	return &record{TenantSince: view.Since(config.KindTenant, tenant), Notice: Notice{
		ID:     fmt.Sprintf("ntc-%s-%s", created.Format("060102150405"), digest[len(digest)-12:]),
		Status: Pending, Tenant: tenant, Destination: destination, Kind: kind, Created: created,
	}}
}

func (o *Outbox) save(ctx context.Context, r *record, cond store.Condition) (store.Version, error) {
	return store.Save(ctx, o.State, r.key(), r, o.Now().Add(Retention), cond)
}

// enqueue only logs a failure, since Tick finds the notice within a minute.
func (o *Outbox) enqueue(ctx context.Context, n Notice) {
	if err := o.Enqueue(ctx, n.ID, n.Due); err != nil {
		o.Logger.WarnContext(ctx, "notice not queued", "notice", n.ID, "error", err)
	}
}

// maxArguments is the most of a call's arguments that a notice carries.
const maxArguments = 8 << 10

// Announce queues the notices of a new request for approval, and sends nothing itself.
func (o *Outbox) Announce(ctx context.Context, view *config.View, request approval.Request) {
	tenant := view.Tenant(request.Tenant)
	if tenant == nil {
		return
	}
	if len(request.Arguments) > maxArguments {
		request.Arguments = nil
	}
	for _, destination := range tenant.Notices {
		if !destination.Takes(config.NoticeApproval) {
			continue
		}
		r := newRecord(view, tenant.ID, destination.ID, config.NoticeApproval, request.ID, request.Created)
		r.Request, r.Notice.Summary = &request, "Request "+request.ID+" waits for approval"
		if _, err := o.save(ctx, r, store.IfAbsent); err != nil {
			r.Notice.Error = "it could not be stored"
			o.reportLoss(ctx, r.Notice, "cause", err)
			continue
		}
		o.enqueue(ctx, r.Notice)
	}
}

func isID(id string) bool {
	rest, ok := strings.CutPrefix(id, "ntc-")
	return ok && len(rest) <= 32 && strings.Trim(rest, "0123456789abcdef-") == ""
}
