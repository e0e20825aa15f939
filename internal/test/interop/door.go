//go:build interop

package interop

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// A Door stands before a gateway. It watches one client sign in, and can end its access token early.
type Door struct {
	// AuthURL leads to the same gateway from another origin, as the auth function's URL does on AWS.
	URL, AuthURL string

	mu      sync.Mutex
	visit   Visit
	steps   []Step
	expired []string
}

// A Visit is what a Door does to one client.
type Visit struct {
	// NoChallenge takes WWW-Authenticate out of the answers, as a door of AWS's does.
	NoChallenge bool
	// ExpiresIn, if set, is the seconds that each access token from a refresh is said to last.
	ExpiresIn int
	// Expire ends the token of the first MCP request whose body has a key, and runs that key's function, if any.
	Expire map[string]func()
}

// A Step is a request that opens the consent page, registers a client or asks for tokens.
type Step struct {
	Name       string // register, authorize or the grant's type, and the status unless all went well
	Parameters url.Values
}

// NewDoor starts one before the gateway at an address. That needs the door's URL as its public_url.
func NewDoor(t testing.TB, gateway Address) *Door {
	d := &Door{}
	d.URL, d.AuthURL = Front(t, gateway.URL(), d.request, d.response), Front(t, gateway.URL(), d.request, d.response)
	return d
}

// Begin forgets the client before.
func (d *Door) Begin(visit Visit) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.visit, d.steps = visit, nil
}

// Steps returns those since Begin, and their names.
func (d *Door) Steps() (steps []Step, names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, step := range d.steps {
		names = append(names, step.Name)
	}
	return slices.Clone(d.steps), names
}

func (d *Door) request(r *http.Request) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		r.Body, _ = r.GetBody()
	}
	token := r.Header.Get("Authorization")
	if !strings.HasPrefix(token, "Bearer ") {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for text, then := range d.visit.Expire {
		if bytes.Contains(body, []byte(text)) {
			delete(d.visit.Expire, text)
			if d.expired = append(d.expired, token); then != nil {
				then()
			}
		}
	}
	if slices.Contains(d.expired, token) {
		r.Header.Set("Authorization", "Bearer expired") // so that the 401 is the gateway's own
	}
}

func (d *Door) response(r *http.Response) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.visit.NoChallenge {
		r.Header.Del("WWW-Authenticate")
	}
	step := Step{path.Base(r.Request.URL.Path), r.Request.URL.Query()}
	switch r.Request.Method + " " + r.Request.URL.Path {
	case "GET /oauth/authorize", "POST /oauth/register":
	case "POST /oauth/token":
		body, _ := r.Request.GetBody()
		form, _ := io.ReadAll(body)
		step.Parameters, _ = url.ParseQuery(string(form))
		step.Name = step.Parameters.Get("grant_type")
	default:
		return nil
	}
	if r.StatusCode >= http.StatusMultipleChoices {
		step.Name += " " + strconv.Itoa(r.StatusCode)
	}
	d.steps = append(d.steps, step)
	if d.visit.ExpiresIn == 0 || step.Name != "refresh_token" {
		return nil
	}
	defer r.Body.Close()
	answer, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(expiresIn.ReplaceAll(answer, []byte(`"expires_in":`+strconv.Itoa(d.visit.ExpiresIn)))))
	r.Header.Del("Content-Length")
	return err
}

var expiresIn = regexp.MustCompile(`"expires_in":\d+`)
