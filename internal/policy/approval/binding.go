package approval

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
)

// A Call is a call that needs approval.
type Call struct {
	Caller     identity.Caller
	Server     string
	Tool       string // the upstream's own name
	PublicName string
	Target     string // the upstream's URL, without its query
	Pin        string // the digest of the tool's pinned definition
	Effect     config.Effect
	Arguments  jsontext.Value // with logical paths
	Rule       string         // what asks for approval
	Run        string
	CallID     string
	ID         string          // the request that the caller named in _meta, if it did
	Secrets    *redact.Secrets // the upstream's credentials, kept out of the request
}

// A boundCall is a Call with the digest that an approval is bound to.
type boundCall struct {
	Call
	canonical wire.Object
	binding   string
}

func bind(call Call) (*boundCall, error) {
	if len(call.Arguments) == 0 || call.Arguments.Kind() == 'n' {
		call.Arguments = jsontext.Value("{}")
	}
	canonical, err := wire.Canonical(call.Arguments)
	members, notObject := wire.ParseObject(canonical)
	if err != nil || notObject != nil {
		return nil, refusal.New(refusal.InvalidArguments, call.Rule, "The arguments must be a JSON object. Correct them and call again.")
	}
	return &boundCall{call, members, digest(call.Caller.ID(), call.Server, call.Tool, call.Target, call.Pin, string(canonical))}, nil
}

func digest(parts ...string) string {
	var joined []byte
	for _, part := range parts {
		joined = append(append(strconv.AppendInt(joined, int64(len(part)), 10), ':'), part...)
	}
	sum := sha256.Sum256(joined)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func (c *boundCall) mask(v jsontext.Value) jsontext.Value {
	masked, _ := redact.Mask(c.Secrets.JSON(v))
	return masked
}

func (c *boundCall) maskText(text string, limit int) string {
	return visible.Clip(strings.ToValidUTF8(redact.MaskText(c.Secrets.Text(text)), ""), limit)
}

const (
	maxFieldName = 64
	maxRunName   = 256
	maxToolName  = 8 << 10 // a resource's name is its URI
)

// fields returns a digest of each argument. They only explain a difference, so they can be short.
func (c *boundCall) fields(id string) map[string]string {
	fields := make(map[string]string, len(c.canonical))
	for _, m := range c.canonical {
		name := c.maskText(m.Name, maxFieldName)
		fields[name] = digest(id, fields[name], m.Name, string(m.Value))[:11]
	}
	return fields
}

// differences returns the names of the arguments in which the call differs from
// a request, and how many names the two have between them.
func (c *boundCall) differences(r *record) (names []string, total int) {
	fields := c.fields(r.Request.ID)
	total = len(fields)
	for name, sum := range fields {
		if r.Fields[name] != sum {
			names = append(names, name)
		}
	}
	for name := range r.Fields {
		if _, ok := fields[name]; !ok {
			names, total = append(names, name), total+1
		}
	}
	slices.Sort(names)
	return names, total
}

// maskedFields names the arguments that masking changed.
func (c *boundCall) maskedFields(masked jsontext.Value) (names []string) {
	if bytes.Equal(masked, c.Arguments) {
		return nil
	}
	before, _ := wire.ParseObject(c.Arguments)
	after, _ := wire.ParseObject(masked)
	for i, m := range after {
		if i >= len(before) || m.Name != before[i].Name || !bytes.Equal(m.Value, before[i].Value) {
			names = append(names, visible.Clip(m.Name, maxFieldName))
		}
	}
	return names
}

// roomForDecision is kept free in an item for what Decide and Spend add.
const roomForDecision = 16 << 10

// newRecord returns the request that the call would open. An operator approves all
// of a call or none of it, so arguments that do not fit are refused, never cut.
func (c *boundCall) newRecord(id string, created time.Time, settings config.Approvals, link func(id string) string) (*record, error) {
	tooLarge := refusal.New(refusal.TooLarge, "approvals.max_argument_bytes",
		"This call needs approval, and its arguments (%d bytes) are more than an operator can be shown (at most %d). Split it into smaller calls.",
		len(c.Arguments), min(settings.MaxArgumentBytes, store.MaxValue-roomForDecision))
	if len(c.Arguments) > settings.MaxArgumentBytes {
		return nil, tooLarge
	}
	masked := c.mask(c.Arguments)
	r := &record{Caller: c.Caller.ID(), Binding: c.binding, Fields: c.fields(id), TTL: settings.TTL, Request: Request{
		ID: id, Status: Pending, Created: created, Expires: created.Add(settings.TTL.Std()),
		Tenant: c.Caller.Tenant, Agent: c.Caller.Agent, Person: c.Caller.Person, Issuer: c.Caller.Issuer, Subject: c.Caller.Subject,
		Server: c.Server, Tool: c.maskText(c.PublicName, maxToolName), Name: c.maskText(c.Tool, maxToolName), Target: c.Target, Effect: c.Effect,
		Rule: c.Rule, Run: c.maskText(c.Run, maxRunName), Call: c.CallID, Arguments: masked, Masked: c.maskedFields(masked),
	}}
	if link != nil {
		r.Request.Link = link(id)
	}
	if len(wire.MustMarshal(r)) > store.MaxValue-roomForDecision {
		return nil, tooLarge
	}
	return r, nil
}
