package app

import (
	"context"
	"time"

	"mcpgate/internal/fleet"
	"mcpgate/internal/notice"
	"mcpgate/internal/policy/approval"
)

// newOutbox has the fleet's jobs carry the notices.
func (a *App) newOutbox() *notice.Outbox {
	outbox := &notice.Outbox{
		State: a.Tables.State, View: a.FreshView, Events: a.Events, Approvals: &approval.Store{State: a.Tables.State, Now: a.Now},
		Secrets: a.Secrets, Guard: a.Guard, Now: a.Now, Logger: a.Logger,
		Enqueue: func(ctx context.Context, id string, due time.Time) error {
			return a.Fleet.Enqueue(ctx, fleet.Job{Kind: fleet.JobNotice, Notice: id, Due: due})
		},
	}
	a.Fleet.Deliver = outbox.Deliver
	return outbox
}
