package config

import (
	"net/url"
	"strings"

	"mcpgate/internal/redact"
)

// query checks the parameters that are added to a server's URL, which is u unless it is invalid.
func (c *checker) query(list Path, s *Server, u *url.URL) {
	for _, name := range sortedKeys(s.Query) {
		switch at, value := list.To(name), s.Query[name]; {
		case !madeOf(name, "_-.~[]$"):
			c.add(at, "not a valid parameter name", "use letters, digits, _, - and .")
		case u != nil && u.Query().Has(name):
			c.add(at, "the URL has this parameter too", "keep one")
		case c.references(at, value) == 0 || LiteralCredential("", value):
			c.add(at, "a credential cannot be written in the configuration, and any other parameter belongs in the URL", secretAdvice)
		}
	}
}

// CutCredentials takes out of a URL's query the parameters that seem to hold a credential, or a reference to one.
// The rest keeps its spelling.
func CutCredentials(address string) (rest string, parameters map[string]string) {
	base, query, _ := strings.Cut(address, "?")
	query, fragment, hasFragment := strings.Cut(query, "#")
	var kept []string
	parameters = map[string]string{}
	for pair := range strings.SplitSeq(query, "&") {
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, _ := url.QueryUnescape(rawName)
		// A + in a pasted key is one of base64's characters, and no space.
		value, _ := url.PathUnescape(rawValue)
		_, twice := parameters[name]
		if name != "" && value != "" && !twice && (credentialParameter(name, value) || redact.URLKey(name, rawValue) || strings.Contains(value, "${")) {
			parameters[name] = value
		} else {
			kept = append(kept, pair)
		}
	}
	if len(parameters) == 0 {
		return address, nil
	}
	if query = strings.Join(kept, "&"); query != "" {
		base += "?" + query
	}
	if hasFragment {
		base += "#" + fragment
	}
	return base, parameters
}

func credentialParameter(name, value string) bool {
	return redact.SecretName(name) || strings.EqualFold(name, "key") || redact.SecretValue(value)
}
