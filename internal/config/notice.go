package config

import (
	"cmp"
	"slices"
	"strings"
)

// A Notice is a destination of a tenant's notices.
type Notice struct {
	ID      string     `json:"id"`
	Type    NoticeType `json:"type"`
	URL     string     `json:"url"`             // a reference, since whoever has the URL can post to it
	Secret  string     `json:"secret,omitzero"` // a reference to a webhook's signing key
	Network Network    `json:"network,omitzero"`
	Kinds   Subset     `json:"kinds,omitzero"` // of NoticeKind; all, if it is left out
}

// A NoticeType is the format that a destination takes.
type NoticeType string

// The types of destination.
const (
	NoticeSlack   NoticeType = "slack"
	NoticeWebhook NoticeType = "webhook"
)

func (NoticeType) values() []string { return asStrings(NoticeSlack, NoticeWebhook) }

// A NoticeKind is what a notice is about.
type NoticeKind string

// The kinds of notice.
const (
	NoticeApproval  NoticeKind = "approval"
	NoticeBreaker   NoticeKind = "breaker"
	NoticeDiscovery NoticeKind = "discovery"
	NoticeTools     NoticeKind = "tools"
)

func (NoticeKind) values() []string {
	return asStrings(NoticeApproval, NoticeBreaker, NoticeDiscovery, NoticeTools)
}

// Takes reports whether notices of that kind go to the destination.
func (n *Notice) Takes(kind NoticeKind) bool {
	return n.Kinds == nil || slices.Contains(n.Kinds, string(kind))
}

// Notice returns a tenant's destination, or nil.
func (v *View) Notice(tenant, id string) *Notice {
	if t := v.Tenant(tenant); t != nil {
		if i := slices.IndexFunc(t.Notices, func(n Notice) bool { return n.ID == id }); i >= 0 {
			return &t.Notices[i]
		}
	}
	return nil
}

// Slack is the Slack app that posts notices and takes its buttons' clicks.
type Slack struct {
	SigningSecret string `json:"signing_secret,omitzero"` // a reference. Without it, notices have no buttons.
}

// A SlackUser is an operator's account in Slack.
type SlackUser struct {
	Workspace string `json:"workspace"` // the one that the account belongs to, or its Enterprise organization
	User      string `json:"user"`
}

// Subject returns the subject of the one person that the entry stands for, if it gives that.
// Entra ID has it in oid, and Okta in uid.
func (o *Operator) Subject() string {
	if slices.Contains([]string{"sub", "oid", "uid"}, cmp.Or(o.Claim, "sub")) {
		return o.Value
	}
	return ""
}

// IsAddress reports whether a person's name is an email address.
func IsAddress(name string) bool { return strings.Contains(name, "@") }
