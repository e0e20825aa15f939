package me

import (
	"cmp"
	"context"
	"strings"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/policy/approval"
)

// A history is the person's latest calls, and their requests for approval.
type history struct {
	Calls     []call
	Approvals []approvalRequest
	// Before leads to older calls, and Older says that these are such.
	Before string
	Older  bool
}

type call struct{ Time, Tool, Outcome, Arguments string }

type approvalRequest struct {
	ID, Time, Tool, State, Reason string
	Waits, Confirm                bool
}

const (
	period       = 7 * 24 * time.Hour
	maxCalls     = 20
	maxApprovals = 20
	maxArguments = 200
	// patience bounds the search where the index does not cover a busy log.
	patience      = 500 * time.Millisecond
	cursorPurpose = "me cursor"
)

func (r *request) history(ctx context.Context) (h history, err error) {
	person := config.PersonID(r.caller.Issuer, r.caller.Subject)
	filter := audit.Filter{
		Since: r.Admin.Now().Add(-period), Action: "mcp:", Limit: maxCalls, Patience: patience, ReadableKeys: audit.PersonKeys(person),
		// A workflow's steps are left out. They can be of tools, and hold results, that the person was not given.
		Readable: func(record *audit.Record) bool {
			return record.Subject == r.caller.Subject && config.PersonID(record.Issuer, record.Subject) == person && !strings.HasPrefix(record.Via, "workflow:")
		},
	}
	// A cursor names a record, which may be anyone's. One that does not open leads to the latest calls.
	h.Older = r.Box.DecryptJSON(ctx, cursorPurpose, r.URL.Query().Get("before"), []byte(person), &filter.Cursor) == nil
	found, err := r.Admin.Audit.List(ctx, filter)
	if err == nil && found.More {
		h.Before, err = r.Box.EncryptJSON(ctx, cursorPurpose, found.Next, []byte(person))
	}
	if err != nil {
		return h, err
	}
	var asked []string
	for _, record := range found.Records {
		c := call{Time: timeOf(record.Time), Tool: shown(cmp.Or(record.Tool, "A resource or a prompt"), maxName), Outcome: strings.ReplaceAll(record.Outcome, "_", " ")}
		if !r.view.OmitsPayloads(record.Tenant) && string(record.Arguments) != "{}" {
			c.Arguments = shown(string(record.Arguments), maxArguments)
		}
		if h.Calls = append(h.Calls, c); record.Approval != "" {
			asked = append(asked, record.Approval)
		}
	}
	requests, err := r.Admin.Approvals.RecentOf(ctx, r.view, r.caller, asked, maxApprovals)
	for _, request := range requests {
		h.Approvals = append(h.Approvals, approvalRequest{
			ID: request.ID, Time: timeOf(request.Created), Tool: shown(cmp.Or(request.WorkflowTool, request.Tool), maxName),
			State: strings.ReplaceAll(request.State(), "_", " "), Reason: shown(request.Reason, maxArguments),
			Waits: request.Status == approval.Pending, Confirm: r.canConfirm(ctx, request),
		})
	}
	return h, err
}

// canConfirm asks as the page that confirms will, since a rule or a mark may have come to hold the call.
func (r *request) canConfirm(ctx context.Context, asked *approval.Request) bool {
	if !asked.Confirmable(r.view) {
		return false
	}
	call, err := r.Admin.OwnCall(ctx, admin.OwnRef{ID: asked.ID, Issuer: r.caller.Issuer, Subject: r.caller.Subject})
	return err != nil || call.NeedsOperator+call.Obstacle == ""
}
