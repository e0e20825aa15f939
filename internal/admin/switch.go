package admin

import (
	"context"
	"strings"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
)

// SwitchEvent is the type of the event that SetSwitch publishes.
const SwitchEvent = "switch.changed"

// SwitchInput is the input of SetSwitch.
type SwitchInput struct {
	// Off has no default, so that an empty request cannot turn traffic back on.
	Off    *bool  `json:"off"`
	Reason string `json:"reason,omitzero"`
	// Seen takes the switch's Time, in RFC 3339 as JSON has it. Turning traffic off is never held up by it.
	Seen Seen `json:"seen,omitempty"`
}

// SetSwitch turns all MCP traffic off, or on again.
func (a *Admin) SetSwitch(ctx context.Context, operator identity.Operator, in SwitchInput) (config.Switch, error) {
	position := "on"
	if in.Off != nil && *in.Off {
		position = "off"
	}
	return perform(ctx, a, operator, operating("switch:"+position, "").allTenants(), func(r *request) (config.Switch, error) {
		if in.Off == nil {
			return config.Switch{}, Errorf(ErrInvalid, "give off as true or false")
		}
		if !*in.Off && r.Off.Off {
			now := "it was turned off again by " + r.Off.By + strings.TrimSuffix(": "+r.Off.Reason, ": ")
			if err := in.Seen.check(shown{what: "the switch", version: SwitchVersion(r.Off), now: now}); err != nil {
				return config.Switch{}, err
			}
		}
		reason := visible.Clip(redact.MaskText(strings.TrimSpace(in.Reason)), maxTarget)
		to := config.Switch{Off: *in.Off, By: r.operator.Name, Reason: reason, Time: a.Now().UTC()}
		if err := a.Config.SetSwitch(ctx, to); err != nil {
			return config.Switch{}, err
		}
		r.summarize("%s", strings.TrimSuffix("turned MCP traffic "+position+": "+reason, ": "))
		a.Fleet.Events.Publish(ctx, event.Event{Type: SwitchEvent, Summary: r.operator.Name + " " + r.record.Summary})
		return to, nil
	})
}

// SwitchVersion returns what SwitchInput.Seen takes.
func SwitchVersion(s config.Switch) string { return s.Time.UTC().Format(time.RFC3339Nano) }
