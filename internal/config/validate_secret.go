package config

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"mcpgate/internal/redact"
)

const secretAdvice = "store it with `mcpgate secrets set NAME`, and write ${secret:NAME}"

// references checks the references in a value that is resolved where the gateway runs,
// and returns their number, or -1 if one is malformed.
func (c *checker) references(at Path, text string) int {
	references, err := References(text)
	if err != nil {
		c.add(at, err.Error(), "")
		return -1
	}
	for _, r := range references {
		if err := r.Check(); err != nil {
			c.add(at, err.Error(), secretAdvice)
		} else if r.Kind == ReferenceEnv && c.env.AWS {
			c.add(at, r.String()+" cannot be resolved on AWS, where the gateway does not have your environment",
				fmt.Sprintf("store it with `mcpgate secrets set %s`, and write ${secret:%[1]s}", r.Name))
		} else if err := c.resolve(r); err != nil {
			c.add(at, err.Error(), "")
		}
	}
	return len(references)
}

func (c *checker) resolve(r Reference) error {
	err, asked := c.resolved[r]
	if !asked && c.env.Resolvable != nil {
		err = c.env.Resolvable(r)
		if err != nil && !strings.Contains(err.Error(), r.Name) {
			err = fmt.Errorf("%s: %w", r, err)
		}
		c.resolved[r] = err
	}
	return err
}

// soleReference returns the reference that is the whole of text, if it is one.
func soleReference(text string) (Reference, bool) {
	references, _ := References(text)
	if len(references) != 1 || references[0].String() != text {
		return Reference{}, false
	}
	return references[0], true
}

// secret checks a value that is a credential and nothing else.
func (c *checker) secret(at Path, text string) {
	if _, ok := soleReference(text); text != "" && c.references(at, text) >= 0 && !ok {
		c.add(at, "a credential cannot be written in the configuration", secretAdvice)
	}
}

// key checks an agent's or operator's key.
func (c *checker) key(at Path, text string) {
	r, ok := soleReference(text)
	holder, shared := c.keys[text]
	switch {
	case text == "":
	case !ok || r.Kind != ReferenceEnv:
		c.add(at, "a key must be a ${VAR} reference, which is read and hashed where the file is applied", "or leave it out and run `mcpgate keys create`")
	case r.Check() != nil:
		c.add(at, r.Check().Error(), "give the variable another name")
	case shared:
		c.add(at, fmt.Sprintf("%s is also %s", r, holder.Label), "a key identifies one holder, so give each its own")
	default:
		c.keys[text] = at
	}
}

// LiteralCredential reports whether a header's value spells a credential out, instead of referring to one.
func LiteralCredential(name, value string) bool {
	references := 0
	literal, err := substitute(value, func(Reference) (string, error) { references++; return "\n", nil })
	if err != nil {
		literal, references = value, 0
	}
	// Vendors have their own names, such as Ocp-Apim-Subscription-Key.
	named := redact.SecretName(name) || strings.HasSuffix(fold(name), "key") && len(value) >= 16
	return references == 0 && value != "" && named || redact.SecretValue(literal)
}

// CredentialInURL reports whether a URL seems to hold a credential: in its user, its path or its query.
func CredentialInURL(u *url.URL) bool {
	for name, values := range u.Query() {
		if credentialParameter(name, strings.Join(values, " ")) {
			return true
		}
	}
	return u.User != nil || redact.SecretValue(u.String()) || redact.SecretValue(u.Path)
}

// url checks a URL that holds no reference, and returns it if it is valid.
// No message quotes more of it than its host.
func (c *checker) url(at Path, raw, headerAdvice string) *url.URL {
	u, err := url.Parse(raw)
	switch {
	case raw == "":
	case strings.Contains(raw, "${"):
		c.add(at, "this URL cannot hold a reference, because URLs are shown and recorded", cmp.Or(headerAdvice, "write it out"))
	case strings.ContainsAny(raw, "{}<>"):
		c.add(at, "the URL has a placeholder that was not filled in", "")
	case strings.ContainsFunc(raw, func(r rune) bool { return r == ' ' || isInvisible(r) }):
		c.add(at, "the URL has a space or an invisible character", "type it again")
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		c.add(at, "expected an http or https URL", "write one like https://example.com/path")
	case CredentialInURL(u):
		c.add(at, "the URL holds a credential", headerAdvice)
	case strings.Contains(raw, "#"):
		c.add(at, "the URL has a fragment, which is never sent", "remove the # and what follows")
	default:
		return u
	}
	return nil
}

// destination checks a URL that the gateway will connect to.
func (c *checker) destination(at Path, raw string, network Network, headerAdvice string) *url.URL {
	u := c.url(at, raw, headerAdvice)
	if u != nil {
		c.addError(at, c.env.Guard.CheckURL(raw, network.Private()))
	}
	return u
}

// noQuery refuses a query in a URL that others are built from.
func (c *checker) noQuery(at Path, u *url.URL) {
	if u != nil && (u.RawQuery != "" || u.ForceQuery) {
		c.add(at, "this URL cannot have a query", "remove the ? and what follows")
	}
}

// literal refuses a reference where none is resolved, since it would be used as plain text.
func (c *checker) literal(at Path, text string) {
	if strings.Contains(text, "${") {
		c.add(at, "references are not resolved here", "write the value itself")
	}
}
