package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxNotices bounds the writes that a caller waits for when a request for approval opens.
const maxNotices = 10

func (c *checker) notices(list Path, notices []Notice) {
	if len(notices) > maxNotices {
		c.add(list, fmt.Sprintf("a tenant can have up to %d destinations", maxNotices), "")
	}
	checkEach(c, list, notices, "_-.", c.notice)
}

func (c *checker) notice(at Path, n *Notice) {
	c.secret(at.To("url"), n.URL)
	c.secret(at.To("secret"), n.Secret)
	switch {
	case n.Type == NoticeWebhook && n.Secret == "":
		c.add(at.To("secret"), "is required, so that the receiver can tell who posts", secretAdvice)
	case n.Type == NoticeSlack && n.Secret != "":
		c.add(at.To("secret"), "Slack checks no signature", "remove it; the app's signing secret goes in settings.slack.signing_secret")
	}
	if n.Kinds != nil && len(n.Kinds) == 0 {
		c.add(at.To("kinds"), "is empty", "name the kinds to send, or remove the key to send all")
	}
	for i, kind := range n.Kinds {
		if kinds := NoticeKind(kind).values(); !slices.Contains(kinds, kind) {
			c.addHint(at.To("kinds").Item(i), "must be one of "+strings.Join(kinds, ", "), didYouMean(kind, kinds, ""))
		}
	}
}

// slackUser checks an operator's Slack account. A click brings no token, so the entry alone must say who the person is.
func (c *checker) slackUser(at Path, o *Operator) {
	if o.Slack == (SlackUser{}) {
		return
	}
	c.slackID(at.To("workspace"), o.Slack.Workspace, "TE", "T0123ABCD")
	c.slackID(at.To("user"), o.Slack.User, "UW", "U0123ABCD")
	if first := slices.IndexFunc(c.doc.Operators, func(other Operator) bool { return other.Slack == o.Slack }); c.doc.Operators[first].ID != o.ID {
		c.add(at, "operator "+quote(c.doc.Operators[first].ID)+" has this Slack account too", "an account can act in only one role, so remove it from one of them")
	}
	var issuer Issuer
	if i := slices.IndexFunc(c.doc.Issuers, func(issuer Issuer) bool { return issuer.URL == o.Issuer }); i >= 0 {
		issuer = c.doc.Issuers[i]
	}
	const unknown = "this operator's own calls could not be recognized, since "
	entra := strings.Contains(o.Issuer, "//login.microsoftonline.") || strings.Contains(o.Issuer, "//sts.windows.net")
	switch claim := cmp.Or(o.Claim, "sub"); {
	case o.Issuer == "":
		if len(c.doc.Issuers) > 0 && !IsAddress(o.ID) {
			c.add(at, unknown+"people sign in at an issuer and the entry names no account there", "give it an issuer, and the person's sub as its value")
		}
	case claim == "email":
		if cmp.Or(issuer.PersonClaim, claim) != claim {
			c.add(at, unknown+"the issuer's person_claim names callers by something other than email", "match the person's sub instead")
		}
	case o.Subject() == "" && o.Value != "":
		c.add(at, "the claim "+quote(claim)+" can match several people, and a Slack account is one person's", "give the person an entry of their own that matches their sub or email")
	case claim == "sub" && entra:
		c.add(at, unknown+"Entra ID's sub differs from one application to the next", "write claim: oid, with the person's object id")
	}
}

func (c *checker) slackID(at Path, id, initials, example string) {
	if id != "" && (!madeOf(id, "") || id != strings.ToUpper(id) || !strings.Contains(initials, id[:1])) {
		c.add(at, "expected Slack's id, and not a name", "write one like "+example)
	}
}
