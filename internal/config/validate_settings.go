package config

import (
	"fmt"
	"net/url"
	"strings"
	"time"
)

const (
	minToolName = 24  // mcpgate__approval_status
	maxToolName = 128 // MCP's own bound
	// maxApprovalBytes leaves room for the rest of a request within one stored item.
	maxApprovalBytes = 256 << 10
)

func (c *checker) settings(at Path) {
	s := &c.doc.Settings
	if s.ToolSeparator != "" && (strings.Trim(s.ToolSeparator, "_-") != "" || len(s.ToolSeparator) > 4) {
		c.add(at.To("tool_separator"), "must be up to four of _ and -", "clients refuse other punctuation in a tool's name")
	}
	c.within(at.To("max_tool_name"), s.MaxToolName, minToolName, maxToolName)
	c.within(at.To("approvals", "max_argument_bytes"), s.Approvals.MaxArgumentBytes, 1, maxApprovalBytes)
	c.within(at.To("limits", "json_depth"), s.Limits.JSONDepth, 4, 10_000)
	if s.AuditRetention > 0 && s.AuditRetention.Std() < time.Hour {
		c.add(at.To("audit_retention"), fmt.Sprintf("records would be gone after %s", s.AuditRetention), "give at least 1h, with its unit, such as 90d")
	}
	c.noQuery(at.To("public_url"), c.url(at.To("public_url"), s.PublicURL, ""))
	c.noQuery(at.To("admin_url"), c.url(at.To("admin_url"), s.AdminURL, ""))
	c.noQuery(at.To("auth_url"), c.url(at.To("auth_url"), s.AuthURL, ""))
	c.signIn(at.To("sign_in"), &s.SignIn)
	for i, origin := range s.AllowedOrigins {
		c.origin(at.To("allowed_origins").Item(i), origin)
	}
	c.secret(at.To("slack", "signing_secret"), s.Slack.SigningSecret)
	c.webhook(at.To("approvals", "webhook"), s.Approvals.Webhook)
}

func (c *checker) within(at Path, value, least, most int) {
	if value > 0 && (value < least || value > most) {
		c.add(at, fmt.Sprintf("must be from %d to %d", least, most), "")
	}
}

// origin accepts only what a browser would send, since origins are compared exactly.
func (c *checker) origin(at Path, origin string) {
	u, err := url.Parse(origin)
	switch {
	case strings.Contains(origin, "*"):
		c.add(at, "there are no wildcards", "list each origin")
	case err != nil || u.Scheme == "" || u.User != nil || !madeOf(u.Hostname(), "_-.:"):
		c.add(at, "expected a scheme and an ASCII host", "write one like https://app.example.com")
	default:
		host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"https": ":443", "http": ":80"}[u.Scheme])
		if sent := u.Scheme + "://" + host; sent != origin {
			c.add(at, "a browser never sends an origin in this form", "write "+quote(sent))
		}
	}
}

func (c *checker) webhook(at Path, w Webhook) {
	c.secret(at.To("secret"), w.Secret)
	if c.references(at.To("url"), w.URL) != 0 {
		return
	}
	u := c.destination(at.To("url"), replaceHidden(w.URL, standIn), w.Network, secretAdvice)
	if u != nil && strings.EqualFold(u.Hostname(), "hooks.slack.com") {
		c.add(at.To("url"), "a Slack webhook's URL is a credential", secretAdvice)
	}
}
