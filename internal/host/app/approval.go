package app

import (
	"context"
	"fmt"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/approval"
)

func (a *App) approvalLink(ctx context.Context, view *config.View, id string) string {
	base, _ := a.Addresses.AdminURL(ctx, view) // A path alone still names the request.
	return base + "/console/approvals/" + id
}

// announceApproval tells operators of a new request. A failure is only logged: the request is in the queue anyway.
func (a *App) announceApproval(ctx context.Context, request *approval.Request) {
	ctx = context.WithoutCancel(ctx)
	brief := *request
	if len(brief.Arguments) > maxArgumentsInEvent {
		brief.Arguments = nil
	}
	a.Events.Publish(ctx, event.Event{
		Type: "approval.requested", Server: request.Server, Tenant: request.Tenant,
		Summary: fmt.Sprintf("A call of %s waits for approval %s", request.Tool, request.ID), Detail: wire.MustMarshal(&brief),
	})
	if err := a.callWebhook(ctx, request); err != nil {
		a.Logger.Warn("the approval webhook failed", "call", request.Call, "approval", request.ID, "error", err)
	}
}

const maxArgumentsInEvent = 8 << 10

func (a *App) callWebhook(ctx context.Context, request *approval.Request) error {
	view, err := a.view(ctx)
	if err != nil {
		return err
	}
	settings := view.Settings.Approvals.Webhook
	if settings.URL == "" {
		return nil
	}
	hook := approval.Webhook{Client: a.Guard.Client(settings.Network.Private()), Now: a.Now}
	if hook.URL, _, err = a.Secrets.Expand(ctx, settings.URL); err != nil {
		return err
	}
	if hook.Secret, _, err = a.Secrets.Expand(ctx, settings.Secret); err != nil {
		return err
	}
	return hook.Send(ctx, request)
}
