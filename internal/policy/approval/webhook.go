package approval

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"mcpgate/internal/audit"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/text/visible"
)

// webhookTimeout is short, because the caller's answer waits for the webhook.
const webhookTimeout = 3 * time.Second

// A Webhook posts requests in a form that Slack's incoming webhooks accept.
type Webhook struct {
	Client *http.Client
	URL    string // resolved. It may be a credential, so no error holds it.
	Secret string // the signing key; without one nothing is signed
	Now    func() time.Time
}

type message struct {
	Text        string   `json:"text"`
	UnfurlLinks bool     `json:"unfurl_links"`
	UnfurlMedia bool     `json:"unfurl_media"`
	Parse       string   `json:"parse"` // With none, Slack links only what is written as a link.
	Type        string   `json:"type"`
	Approval    *Request `json:"approval"`
}

// Send posts a request, once.
func (w Webhook) Send(ctx context.Context, request *Request) error {
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	// The arguments stay behind the console's sign-in, but for the excerpt in the text.
	brief := *request
	brief.Arguments = nil
	body := wire.MustMarshal(message{Text: slackText(request), Parse: "none", Type: "approval.requested", Approval: &brief})
	response, err := egress.PostSigned(ctx, w.Client, w.URL, w.Secret, w.Now, body)
	if err != nil {
		return fmt.Errorf("the approval webhook was not delivered: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the approval webhook answered with status %d", response.StatusCode)
	}
	return nil
}

const maxExcerpt = 1500

func slackText(r *Request) string {
	var text strings.Builder
	fmt.Fprintf(&text, "*Approval needed:* `%s` (%s)\nTenant `%s`", escapeSlack(visible.Clip(r.Tool, 200)), r.Effect, escapeSlack(r.Tenant))
	if r.Agent != "" {
		fmt.Fprintf(&text, ", agent `%s`", escapeSlack(r.Agent))
	}
	if person := escapeSlack(visible.Clip(r.Person, 200)); r.Agent != "" && r.Subject == "" && person != "" {
		fmt.Fprintf(&text, ", owner `%s`", person)
	} else if person != "" {
		fmt.Fprintf(&text, ", for `%s`", person)
	}
	if len(r.HeldBy) > 0 {
		fmt.Fprintf(&text, "\nHeld by `%s`", escapeSlack(strings.Join(r.HeldBy, ", ")))
	}
	if r.Execution != "" {
		fmt.Fprintf(&text, "\nStep `%s` of workflow `%s`, execution `%s`", escapeSlack(r.Step), escapeSlack(r.Workflow), r.Execution)
	} else if r.Workflow != "" {
		fmt.Fprintf(&text, "\nThe start of workflow `%s`", escapeSlack(r.Workflow))
	}
	text.WriteString(slackUntrusted(r))
	if r.PayloadsOmitted {
		text.WriteString("\nThe arguments are not sent here. Read the request itself before you decide.\n")
	} else {
		fmt.Fprintf(&text, "\n```%s```\n", escapeSlack(visible.Clip(string(r.Arguments), maxExcerpt)))
	}
	if len(r.Arguments) > maxExcerpt {
		text.WriteString("These are not all of the arguments. Read the rest before you decide.\n")
	} else if len(r.Masked) > 0 || r.Imitation {
		text.WriteString("Something here is masked, or made to look so. Read the request itself before you decide.\n")
	}
	if r.Link != "" {
		fmt.Fprintf(&text, "<%s|Review in the console> or run ", strings.ReplaceAll(escapeSlack(r.Link), "|", "%7C"))
	}
	fmt.Fprintf(&text, "`mcpgate approvals show %s`", r.ID)
	return text.String()
}

// slackUntrusted says what untrusted text the caller had read, and what that means for the call.
func slackUntrusted(r *Request) string {
	var sources []string
	for _, m := range r.Marks {
		for _, read := range m.Reads {
			source := read.Name
			if source == "" || audit.IsShortDigest(source) {
				source = read.Server
			}
			if !slices.Contains(sources, source) {
				sources = append(sources, source)
			}
		}
	}
	if len(sources) == 0 {
		return ""
	}
	text := "\nThe caller has read untrusted text from " + slackList(sources) + "."
	if r.Hold == nil {
		return text
	}
	if r.Rule == policy.RuleUntrusted {
		text += " The call is held because " + r.Hold.Reason.Clause() + "."
	} else { // It would wait anyway, and under observe for that other reason alone.
		text += " Besides, " + r.Hold.Reason.Clause() + "."
	}
	if len(r.Hold.Destinations) > 0 && !r.PayloadsOmitted {
		text += "\nNot trusted: " + slackList(r.Hold.Destinations)
	}
	return text
}

// slackList shows the first few of some outside texts.
func slackList(texts []string) string {
	const most = 3
	var shown []string
	for _, text := range texts[:min(len(texts), most)] {
		shown = append(shown, "`"+inASCII(escapeSlack(visible.Clip(text, 200)))+"`")
	}
	if len(texts) > most {
		return strings.Join(shown, ", ") + " and more"
	}
	return strings.Join(shown, ", ")
}

// inASCII shows how a name that only looks like a trusted one differs.
func inASCII(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r > unicode.MaxASCII {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// escapeSlack keeps outside text from mentioning, linking, leaving its code span or hiding part of itself.
func escapeSlack(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '&':
			out.WriteString("&amp;")
		case r == '<':
			out.WriteString("&lt;")
		case r == '>':
			out.WriteString("&gt;")
		case r == '`' || !unicode.IsPrint(r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}
