package browser

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
)

// IssueFormToken gives the browser a random id in the cookie, unless it has one. It returns
// the value for a form's field "form", which shows that the form was served to this browser.
func (c Cookie) IssueFormToken() string {
	id := cmp.Or(c.Get(), rand.Text())
	c.Set(id)
	return c.formToken(id)
}

// HasFormToken reports whether the posted form has what IssueFormToken returned in this browser.
func (c Cookie) HasFormToken() bool {
	return c.Get() != "" && subtle.ConstantTimeCompare([]byte(c.Request.PostFormValue("form")), []byte(c.formToken(c.Get()))) == 1
}

func (c Cookie) formToken(id string) string {
	sum := sha256.Sum256([]byte(c.Purpose + " " + id))
	return hex.EncodeToString(sum[:16])
}
