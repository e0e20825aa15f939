package gatewayapp

import (
	"context"
	"fmt"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/gateway"
	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/approval"
)

// A notifier tells operators of requests for approval.
type notifier struct {
	*app.App
	gateway *gateway.Gateway
}

func (n notifier) link(ctx context.Context, view *config.View, id string) string {
	base, _ := n.Addresses.AdminURL(ctx, view) // A path alone still names the request.
	return base + "/console/approvals/" + id
}

// announce tells operators of a new request. A failure is only logged: the request is in the queue anyway.
func (n notifier) announce(ctx context.Context, request *approval.Request) {
	ctx = context.WithoutCancel(ctx)
	brief := *request
	if len(brief.Arguments) > maxArgumentsInEvent {
		brief.Arguments = nil
	}
	n.Events.Publish(ctx, event.Event{
		Type: "approval.requested", Server: request.Server, Tenant: request.Tenant,
		Summary: fmt.Sprintf("A call of %s waits for approval %s", request.Tool, request.ID), Detail: wire.MustMarshal(&brief),
	})
	live, _, err := n.gateway.Snapshot(ctx)
	if err != nil {
		n.Logger.Error("notice lost", "call", request.Call, "approval", request.ID, "error", err)
		return
	}
	n.Notices.Announce(ctx, live.View, *request)
	if err := n.callWebhook(ctx, live.View.Settings.Approvals.Webhook, request); err != nil {
		n.Logger.Warn("the approval webhook failed", "call", request.Call, "approval", request.ID, "error", err)
	}
}

const maxArgumentsInEvent = 8 << 10

func (n notifier) callWebhook(ctx context.Context, settings config.Webhook, request *approval.Request) (err error) {
	if settings.URL == "" {
		return nil
	}
	hook := approval.Webhook{Client: n.Guard.Client(settings.Network.Private()), Now: n.Now}
	if hook.URL, _, err = n.Secrets.Expand(ctx, settings.URL); err != nil {
		return err
	}
	if hook.Secret, _, err = n.Secrets.Expand(ctx, settings.Secret); err != nil {
		return err
	}
	return hook.Send(ctx, request)
}
