package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/config/rule"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/uri"
)

// SeesPrompt reports whether one of a server's prompts exists for the caller.
func (a Access) SeesPrompt(server *config.Server, name string) bool {
	if !a.hasServerGrant(server) || !slices.Contains(server.AllowPrompts, name) {
		return false
	}
	named, narrowed := a.namedBySkills(skillPrompts)
	return !narrowed || slices.Contains(named, a.policy.view.PublicName(server.ID, name))
}

// SeesResource reports whether a URI or a URI template, in its normal form, exists for the caller.
// A ui:// resource is part of a tool, so it comes with any tool of its server.
func (a Access) SeesResource(server *config.Server, normal string) bool {
	under := func(prefix string) bool { return uri.Under(prefix, normal) }
	if server == nil || !slices.ContainsFunc(server.AllowResources, under) {
		return false
	}
	if strings.HasPrefix(normal, "ui://") && a.seesAnyTool(server) {
		return true
	}
	named, narrowed := a.namedBySkills(skillResources)
	return a.hasServerGrant(server) && (!narrowed || slices.ContainsFunc(named, under))
}

// ResourcePrefixes returns those under which the caller sees all of a server's resources.
func (a Access) ResourcePrefixes(server *config.Server) []string {
	named, _ := a.namedBySkills(skillResources)
	prefixes := slices.DeleteFunc(slices.Concat(server.AllowResources, named), func(prefix string) bool {
		return !a.SeesResource(server, uri.NormalPrefix(prefix))
	})
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}

// A Read is prompts/get, resources/read or completion/complete, which are declared reads.
type Read struct {
	Server *config.Server // nil for the gateway's own prompts and resources
	// Name is the upstream's own name for a prompt, or a URI or URI template in its normal form.
	Name       string
	IsPrompt   bool
	Completion bool
	IsPrefix   bool // Name stands for every URI under it
	Arguments  jsontext.Value
	Unknown    Unknown
}

// DecideRead judges a read. Whether one of the gateway's own exists is for OwnPrompts and OwnResources to say.
func (a Access) DecideRead(read Read) Decision {
	d := Decision{Effect: config.EffectRead, DeclaredRead: true}
	request := rule.Request{
		Action: rule.ActionReadResource, Resource: rule.Entity{Type: rule.TypeResource, ID: read.Name},
		Server: config.Self, Name: read.Name, IsPrefix: read.IsPrefix, Arguments: read.Arguments, Unknown: read.Unknown,
	}
	if server := read.Server; server != nil {
		if read.IsPrompt && !a.SeesPrompt(server, read.Name) || !read.IsPrompt && !a.SeesResource(server, read.Name) {
			return notVisible()
		}
		request.Server = server.ID
		d.requireApproval(a.tenantApproval(config.EffectRead))
		d.Timeout, d.Limits = server.Timeout.Std(), a.withCallerLimits(nil)
	}
	if read.IsPrompt {
		request.Action, request.Resource = rule.ActionGetPrompt, rule.Entity{Type: rule.TypePrompt, ID: a.promptName(read)}
	}
	if read.Completion {
		request.Action = rule.ActionComplete
	}
	a.applyRules(&d, &request)
	if d.Refusal == nil && fetchesAnyHost(read) {
		a.contain(&d, func() (*Hold, bool) { return a.holdOfURI(read) })
	}
	if read.Completion && d.Approval != "" {
		// Nobody can approve each keystroke, and a completion reveals what a read would.
		d.Refusal = cmp.Or(d.Refusal, refusal.New(refusal.PolicyDenied, d.Approval,
			"Completions are not available where reading needs approval. Give the value in full."))
		d.Approval, d.Approvals = "", nil
	}
	return d
}

func (a Access) promptName(read Read) string {
	if read.Server == nil { // A long name has been shortened already.
		return config.Self + a.policy.view.Settings.ToolSeparator + read.Name
	}
	return a.policy.view.PublicName(read.Server.ID, read.Name)
}
