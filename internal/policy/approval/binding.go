package approval

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/redact"
)

// A Call is a call that needs approval.
type Call struct {
	Caller     identity.Caller
	Membership config.Membership
	Server     string
	Tool       string // the upstream's own name
	PublicName string
	Target     string // the upstream's URL, without its query
	Basis
	Effect    config.Effect
	Arguments jsontext.Value // with logical paths
	NotSecret []string       // the arguments that the operator has declared no secret, as dotted paths
	Rule      string         // what first asks for approval
	HeldBy    []string       // all that does
	Run       string
	CallID    string
	ID        string          // the request that the caller named in _meta, if it did
	Secrets   *redact.Secrets // the upstream's credentials, kept out of the request
	Workflow  *Workflow       // nil for a call outside any

	// View is the configuration that the call was judged under.
	View *config.View
	// ConfirmLink returns the page on which a person confirms a request.
	ConfirmLink func(id string) string
	// Outgrown is the confirmed request that covered the call's earlier rounds, if that is no longer enough.
	Outgrown string

	Marks   []mark.Mark // the caller's, if the decision turned on them
	Hold    *policy.Hold
	Answers jsontext.Value // a model's answers to the call's server, if those are what needs approval

	Filtered     []string // the filters that have redacted the arguments
	OmitPayloads bool     // from the request's announcement. The approver still sees them.
}

// A Basis is what an approval depends on, besides what its request shows.
type Basis struct {
	// Pin is the digest of a tool's pinned definition, or a WorkflowPin. What has no definition is told apart by its method.
	Pin string `json:"pin,omitzero"`
	// Root is the directory that the call's paths are mapped into. The same logical path is another file in another run.
	Root string `json:"root,omitzero"`
	// ServerSince tells the server from a later one of its name. See config.View.Since.
	ServerSince int `json:"server_since,omitzero"`
	// Endpoint and Flow bind only an extension: the server's address with its query, and the WorkflowPin of a step's workflow.
	Endpoint string `json:"endpoint,omitzero"`
	Flow     string `json:"flow,omitzero"`
}

// A boundCall is a Call with the digest that an approval is bound to.
type boundCall struct {
	Call
	canonical wire.Object
	text      string // of canonical
	binding   string
	denial    string // what a denial is bound to: the binding, unless the call is a step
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
	c := &boundCall{Call: call, canonical: members, text: string(canonical)}
	c.binding = c.bindingOn(c.Basis)
	if call.Answers != nil {
		answers, err := wire.Canonical(call.Answers)
		if err != nil {
			return nil, refusal.New(refusal.InvalidArguments, call.Rule, "The answer must be valid JSON.")
		}
		c.binding = digest(c.binding, string(answers))
	}
	c.denial = c.binding
	if e := c.execution(); e != nil {
		c.bindStep(e)
	}
	return c, nil
}

// size is that of all that an operator must be shown.
func (c *Call) size() int { return len(c.Arguments) + len(c.Answers) }

func (c *boundCall) bindingOn(basis Basis) string {
	server := c.Server
	if basis.ServerSince != 0 {
		server += "~" + strconv.Itoa(basis.ServerSince)
	}
	return digest(c.Caller.ID(), server, c.Tool, c.Target, basis.Pin+basis.Root, c.text)
}

func digest(parts ...string) string {
	var joined []byte
	for _, part := range parts {
		joined = append(append(strconv.AppendInt(joined, int64(len(part)), 10), ':'), part...)
	}
	sum := sha256.Sum256(joined)
	return base64.RawURLEncoding.EncodeToString(sum[:])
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
