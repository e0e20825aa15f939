package filter

import (
	"maps"
	"strings"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/wire"
)

// A Shape says which parts of a value are the protocol's, and so are not filtered. Those of a list have the list's.
// The nil Shape is data, in which every name, string and number is read. So is any member that a Shape does not name.
type Shape struct {
	kind       kind // of a string
	members    map[string]*Shape
	each       *Shape // of any other member
	keepsNames bool   // the names of those are the protocol's ids
	ownKeys    bool   // the gateway's keys may be among the members
}

// The shapes of MCP's messages, over all revisions.
var (
	// Data is a tool's or a prompt's arguments.
	Data *Shape
	// Result is a call's result, a task's state, or a model's answer.
	Result = new(Shape)
	// Params are those of a server's question or notification.
	Params = new(Shape)
	// Reply holds a result or an error, and under extra the envelope's other members.
	Reply = object("", "extra", members{"result": Result, "error": failure})
	// Form is a person's answer.
	Form = object("action", "content", members{"_meta": meta})
)

var (
	word   = &Shape{kind: kindKept}
	whole  = &Shape{kind: kindKept, keepsNames: true}
	uri    = &Shape{kind: kindURI}
	meta   = &Shape{ownKeys: true, members: members{wire.MetaRelatedTask: whole, "progressToken": word}}
	block  = new(Shape)
	schema = new(Shape)
	choice = new(Shape) // An answer repeats it, so the server would get the marker back.

	message = object("role", "", members{"content": block, "_meta": meta})
	failure = object("code", "message", members{"data": object("", "", members{"elicitations": Params, "requiredCapabilities": whole})})
)

// The shapes that hold themselves are filled in here.
func init() {
	whole.each = whole
	*block = *object("type mimeType data size id toolUseId isError", "text name title description input structuredContent", members{
		"uri": uri, "blob": {kind: kindBlob}, "resource": block, "content": block, "_meta": meta,
		"annotations": object("audience priority lastModified", "", nil),
		"icons":       object("mimeType sizes theme", "", members{"src": uri}),
	})
	*schema = *object("$schema type format minimum maximum minLength maxLength minItems maxItems additionalProperties",
		"title description enumNames required", members{
			"enum": choice, "const": choice, "default": choice,
			"properties": {each: schema}, "items": schema, "oneOf": schema, "anyOf": schema,
		})
	*Params = *object("mode elicitationId progressToken progress total level maxTokens temperature includeContext "+taskWords,
		"message data logger statusMessage systemPrompt stopSequences metadata", members{
			"url": uri, "requestedSchema": schema, "messages": message, "modelPreferences": whole, "toolChoice": whole, "task": whole, "_meta": meta,
			"tools": object("name", "title description", members{"inputSchema": schema}),
		})
	*Result = *object("resultType isError requestState cacheScope role model stopReason "+taskWords, "structuredContent description statusMessage", members{
		"content": block, "contents": block, "messages": message, "roots": block, "task": Result, "_meta": meta,
		"completion":    object("total hasMore", "values", nil),
		"inputRequests": {keepsNames: true, each: object("method", "", members{"params": Params})},
	})
}

const taskWords = "taskId status createdAt lastUpdatedAt ttl ttlMs pollInterval pollIntervalMs"

type members = map[string]*Shape

// object returns a shape with these members, and with those that words and data name, whose values are the protocol's or not.
func object(words, data string, others members) *Shape {
	s := &Shape{members: members{}}
	for name := range strings.FieldsSeq(words) {
		s.members[name] = word
	}
	for name := range strings.FieldsSeq(data) {
		s.members[name] = Data
	}
	maps.Copy(s.members, others)
	return s
}

// member returns the shape of a member's value, and whether its name is the protocol's. The name is spelled as in JSON.
func (s *Shape) member(name string) (_ *Shape, known bool) {
	if s == nil {
		return nil, false
	}
	name = decode(name, jsonEscape)
	if s.ownKeys && strings.HasPrefix(name, content.OwnPrefix) {
		return whole, true
	}
	if member, ok := s.members[name]; ok {
		return member, true
	}
	return s.each, s.keepsNames
}

func (s *Shape) kindOfString() kind {
	if s == nil {
		return kindText
	}
	return s.kind
}

// Bare returns a task's state with only what the protocol needs of it.
func Bare(state wire.Object) (bare wire.Object) {
	for _, m := range state {
		if Result.members[m.Name] == word {
			bare = append(bare, m)
		} else if m.Name == "task" {
			bare = bare.With(m.Name, Bare(state.Object(m.Name)).JSON())
		}
	}
	return bare
}
