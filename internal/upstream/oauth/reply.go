package oauth

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// A reply is an endpoint's answer. It is read a member at a time, so that one of an unexpected type spoils no other.
type reply struct{ wire.Object }

// parseReply reads JSON, or else the form that GitHub and its like send.
func parseReply(body []byte) reply {
	if object, err := wire.ParseObject(body); err == nil {
		return reply{object}
	}
	form, _ := url.ParseQuery(strings.TrimSpace(string(body))) // What is neither has no member that is looked for.
	var object wire.Object
	for name, values := range form {
		object = append(object, wire.Member{Name: name, Value: wire.Quote(values[0])})
	}
	return reply{object}
}

// refusal returns the code and the description of the reply's error. Some servers nest them.
func (r reply) refusal() (code, description string) {
	if nested := r.Object.Object("error"); nested != nil {
		return cmp.Or(nested.Text("code"), nested.Text("type"), "an error"), nested.Text("message")
	}
	return r.Text("error"), cmp.Or(r.Text("error_description"), r.Text("message"))
}

// number reads a number that may be quoted. It is 0 if there is none.
func (r reply) number(name string) float64 {
	n, _ := strconv.ParseFloat(strings.Trim(string(r.Get(name)), `"`), 64)
	return n
}

// scopes also reads a list, and the commas of GitHub and Slack.
func (r reply) scopes() []string {
	var listed stringList
	if wire.Unmarshal(r.Get("scope"), &listed) != nil {
		return nil
	}
	return Union(strings.Fields(strings.ReplaceAll(strings.Join(listed, " "), ",", " ")))
}

// A stringList reads a list of strings, or one string.
type stringList []string

func (l *stringList) UnmarshalJSON(data []byte) error {
	if text, ok := wire.Unquote(jsontext.Value(data)); ok {
		*l = stringList{text}
		return nil
	}
	return wire.Unmarshal(data, (*[]string)(l))
}
