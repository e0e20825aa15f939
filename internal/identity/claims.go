package identity

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// claims are the members of a token's payload.
type claims wire.Object

func (c claims) get(name string) jsontext.Value { return wire.Object(c).Get(name) }

// with returns c overlaid with other.
func (c claims) with(other claims) claims {
	return append(slices.DeleteFunc(slices.Clone(c), func(m wire.Member) bool { return other.get(m.Name) != nil }), other...)
}

func (c claims) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return c.get(name) != nil })
}

// find reads a name with dots as it stands first, since claims may be named by URLs, and then as a path.
func (c claims) find(name string) jsontext.Value {
	if value := c.get(name); value != nil {
		return value
	}
	for _, member := range c {
		if rest, ok := strings.CutPrefix(name, member.Name); ok && strings.HasPrefix(rest, ".") {
			if value := claims(wire.Object(c).Object(member.Name)).find(rest[1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

func (c claims) text(name string) string {
	text, _ := wire.Unquote(c.find(name))
	return text
}

// values returns a claim's value or values as text. An address that the issuer has not verified is no value.
func (c claims) values(name string) (values []string) {
	if verified := string(c.get("email_verified")); name == "email" && (verified == "false" || verified == `"false"`) {
		return nil
	}
	raw := c.find(name)
	elements := []jsontext.Value{raw}
	if raw.Kind() == '[' {
		elements, _ = wire.ParseArray(raw)
	}
	for _, element := range elements {
		switch text, _ := wire.Unquote(element); {
		case name == "scope" || name == "scp":
			values = append(values, strings.Fields(text)...)
		case text != "":
			values = append(values, text)
		case element.Kind() == '0' || element.Kind() == 't' || element.Kind() == 'f':
			values = append(values, string(element))
		}
	}
	return values
}

func (c claims) contains(name, value string) bool { return slices.Contains(c.values(name), value) }

// first returns the first value of the first of the claims that has one.
func (c claims) first(names ...string) string {
	for _, name := range names {
		if values := c.values(name); name != "" && len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

// subject returns the id that is the same in a person's access tokens and ID tokens.
func (c claims) subject() string {
	switch {
	case c.hasAny("tid") && c.hasAny("oid"): // Entra ID's sub differs from one application to the next.
		return c.first("oid")
	case c.hasAny("cid") && c.hasAny("uid"): // Okta's sub is the login in access tokens.
		return c.first("uid")
	}
	return c.first("sub", "client_id")
}
