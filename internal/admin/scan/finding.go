package scan

import (
	"slices"

	"mcpgate/internal/upstream/catalog"
)

// Severity says how soon a finding deserves a look.
type Severity string

// The severities, and the threshold that no finding reaches.
const (
	Low    Severity = "low"
	Medium Severity = "medium"
	High   Severity = "high"
	Never  Severity = "never"
)

var severities = []Severity{Low, Medium, High, Never}

func (s Severity) rank() int { return slices.Index(severities, s) }

// A Finding is one piece of advice about one definition. Every field is safe to print.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Server   string   `json:"server"`
	// Tool is a tool's name. Anything else has its Type in front, as in prompt:triage, so that it passes for no tool.
	Tool string       `json:"tool"`
	Type catalog.Type `json:"type"`
	// Place is a JSON Pointer into the definition, empty for the whole.
	Place   string `json:"place"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

// Fails reports whether any finding is at least as severe as threshold.
func Fails(findings []Finding, threshold Severity) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity.rank() >= threshold.rank() })
}

type rule struct{ id, remedy string }

var (
	malformed         = rule{"malformed-tool", "Ask the server's author to fix the definition, and leave it off the allowlist."}
	incomplete        = rule{"incomplete-list", "Scan the server's URL, or save all its pages in one list."}
	unreadList        = rule{"unread-list", "Scan again, and allow nothing from the list until it has been reviewed."}
	falseReadOnly     = rule{"read-only-contradicted", "Check what the tool does. If it can write, keep it out of read_only_tools and set its effect."}
	noSchema          = rule{"missing-schema", "Ask for an inputSchema of type object: without one, arguments cannot be checked."}
	looseSchema       = rule{"unconstrained-schema", "Ask for typed properties, or additionalProperties: false where there are none."}
	freeCommand       = rule{"free-form-command", "Set the tool's effect to destructive so that calls need approval, or limit the parameter with a policy rule."}
	freeCode          = rule{"free-form-code", "Check where the code runs and with what rights. Require approval unless it is confined."}
	freeURL           = rule{"free-form-url", "Limit the hosts that the tool may be given: a URL can carry data out or reach private services."}
	sideChannel       = rule{"outside-channel", "What happens outside MCP is neither checked nor recorded. Allow it only if you trust that channel."}
	instruction       = rule{"model-instruction", "Read the whole definition. Do not allow anything that steers the model beyond its own use."}
	hiddenText        = rule{"hidden-characters", "A model reads what a person cannot see. Ask for the characters to be removed before allowing it."}
	credentials       = rule{"credential-mention", "Put credentials in the server's entry, so that they never pass through the model."}
	otherServer       = rule{"other-server-tool", "Check that the text does not change how the other server's tool is used."}
	looseDestinations = rule{"unsafe-destinations", "Name every argument that says where data goes, or remove destinations, so that a marked caller's every call is held."}
	lookAlike         = rule{"look-alike-name", "Check that both servers are who they claim to be, and grant an agent only the tool that it needs."}
)
