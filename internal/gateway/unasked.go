package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream"
)

// obstacle says why no question of a server's can reach this client, whatever its kind, or "".
func (c *call) obstacle(server *config.Server, protocol upstream.Protocol) string {
	switch {
	case c.Workflow != "":
		return "a workflow's step has no client to ask"
	case c.Revision.Modern() && !protocol.Revision.Modern():
		return fmt.Sprintf("a server of MCP %s cannot ask a client of %s. %s", protocol.Revision, c.Revision, fallbackAdvice(server, protocol))
	case !c.Revision.Modern() && !c.gateway.Streams:
		return fmt.Sprintf("a client of MCP %s is asked on a stream, and the gateway's front door does not stream. An operator can deploy it with FrontDoor=url-streaming", c.Revision)
	}
	return ""
}

func fallbackAdvice(server *config.Server, older upstream.Protocol) string {
	advice := fmt.Sprintf("connect to /mcp/servers/%s, which offers only the older revisions, so that the client falls back", server.ID)
	if server.Revision.Older() {
		return "To be asked, " + advice
	}
	return fmt.Sprintf("To be asked, have an operator set `revision: %s` for the server, and then %s", older.Revision, advice)
}

// whyUnasked says why a kind of question cannot reach this client, or "" if it can. kind is nil for what MCP does not define.
func (c *call) whyUnasked(p plan, kind *questionKind) string {
	switch {
	case kind == nil:
		return "only elicitation, sampling and roots are relayed"
	case !kind.allowed(p.Server):
		return fmt.Sprintf("it needs the operator's consent, which is `allow_%s: true` for the server", kind.capability)
	}
	switch obstacle := c.obstacle(p.Server, p.route.protocol); {
	case obstacle != "" || c.Revision.Modern():
		return obstacle
	case c.Capabilities == nil:
		return "the client did not send its Mcp-Session-Id, so what it can answer is not known"
	case c.Capabilities.Get(kind.capability) == nil:
		return "the client did not declare " + kind.capability
	case c.Ask == nil:
		return "the client's request does not take a text/event-stream to be asked on"
	}
	return ""
}

// notAsked is the sentence for a question that did not reach the client. asked is the server's own text.
func (c *call) notAsked(p plan, asked, why string) string {
	return fmt.Sprintf("The server %s asked for %s, which the gateway refused: %s.", p.Server.ID, visible.ClipWithin(p.filters.locally(c.exit(p).cleanText(asked)), maxNameInRecord), why)
}

// inputRefused ends a call that lacked an answer. why says what became of the question, and said is the server's own account, or "".
func inputRefused(why, said string) *refusal.Error {
	if said != "" {
		said = " The server said: " + visible.ClipWithin(said, maxError)
	}
	return refusal.New(refusal.UpstreamError, policy.RuleAllowInput, "%s Use another tool, or tell the user.%s", why, said)
}

// withheld says why a server was not told of a capability that it requires, or "" if it is the client that must act.
func (c *call) withheld(p plan, required wire.Object) string {
	for i := range questionKinds {
		if kind := &questionKinds[i]; required.Get(kind.capability) != nil && (!c.Revision.Modern() || c.Capabilities.Get(kind.capability) != nil) {
			if why := c.whyUnasked(p, kind); why != "" {
				return c.notAsked(p, kind.capability, why)
			}
		}
	}
	if !c.Revision.Modern() {
		return c.notAsked(p, "input from the client", "the client lacks a capability that the server requires")
	}
	return ""
}

// hint explains an error in which a server says that it could not ask, or has no such tool, as some say to a client that
// they cannot ask. Such a server was never refused, so only its words show the cause. It is "" for any other error.
func (c *call) hint(p plan, said string) string {
	said = strings.ToLower(visible.Cut(said, maxError))
	if p.Catalog.Protocol.Revision.Modern() && !p.route.modern() && strings.Contains(said, string(wire.Revision20260728)) {
		return fmt.Sprintf("[mcpgate: the server %s was reached in its older revision, as this client would reach it. "+
			"If this needs the newer, an operator can set `revision: %s` for the server.]", p.Server.ID, wire.Revision20260728)
	}
	lacksTool := strings.Contains(said, strings.ToLower(p.Name)) && (strings.Contains(said, "not found") || strings.Contains(said, "unknown tool"))
	named := func(kind questionKind) bool { return strings.Contains(said, kind.stem) }
	guess := lacksTool && !slices.ContainsFunc(questionKinds, named)
	for i := range questionKinds {
		kind := &questionKinds[i]
		if c.Capabilities.Get(kind.capability) == nil || !named(*kind) && (!guess || !kind.allowed(p.Server)) {
			continue
		}
		var inOlderEra string
		if older := p.route.protocol.Older; older != nil && c.Revision.Modern() {
			inOlderEra = "it may be able to ask only in its older revision. " + fallbackAdvice(p.Server, *older)
		}
		if why := cmp.Or(c.whyUnasked(p, kind), inOlderEra); why != "" {
			return fmt.Sprintf("[mcpgate: the server %s cannot use this client's %s: %s.]", p.Server.ID, kind.capability, why)
		}
	}
	return ""
}
