package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

// LinkLife is how long a link from SignInLink works.
const LinkLife = 2 * time.Minute

const (
	linkPath    = "link"
	enterPath   = "enter"
	linkPurpose = "console link"
)

type linkReply struct {
	Code  string       `json:"code,omitzero"`
	Error *admin.Error `json:"error,omitzero"`
}

// SignInLink returns an address that signs one browser in as the holder of token, once. It does not
// contain the token. httpClient may be nil. If the gateway refused, the error is an *admin.Error.
func SignInLink(ctx context.Context, httpClient *http.Client, adminURL, token string) (string, error) {
	root := strings.TrimRight(adminURL, "/") + Path
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, root+linkPath, nil)
	if err != nil {
		return "", fmt.Errorf("the admin API's URL is not valid: %w", err)
	}
	client := api.Client{Token: token, HTTP: httpClient}
	response, err := client.Do(post)
	if err != nil {
		return "", fmt.Errorf("reach the console: %w", err)
	}
	defer response.Body.Close()
	var reply linkReply
	body, err := io.ReadAll(io.LimitReader(response.Body, maxForm))
	if err != nil || wire.Unmarshal(body, &reply) != nil || reply.Code == "" && reply.Error == nil {
		return "", fmt.Errorf("%s answered with status %d and no sign-in link; check that it is the admin API's URL", post.URL.Host, response.StatusCode)
	}
	if reply.Error != nil {
		return "", reply.Error
	}
	return root + enterPath + "?code=" + url.QueryEscape(reply.Code), nil
}

// linkKey holds only a digest of the code, and the credential does not decrypt without the code itself.
func linkKey(code string) store.Key {
	return store.Key{Partition: "console#link", Sort: wire.Digest([]byte(code))}
}

// issueLink reads no cookie, so another site gains nothing by calling it.
func (c *console) issueLink(w http.ResponseWriter, in *http.Request) {
	r := &request{console: c, Request: &browser.Request{Request: in, Writer: w}, ctx: in.Context()}
	reply, status := linkReply{Code: rand.Text()}, http.StatusOK
	if err := r.storeLink(reply.Code, identity.Bearer(r.Header.Get("Authorization"))); err != nil {
		reply = linkReply{Error: r.explain(err)}
		status = api.StatusOf(reply.Error)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(wire.MustMarshal(reply))
}

func (r *request) storeLink(code, credential string) error {
	if _, err := r.admin.Authenticate(r.ctx, credential); err != nil {
		return err
	}
	encrypted, err := r.box.Encrypt(r.ctx, linkPurpose, []byte(credential), []byte(code))
	if err != nil {
		return err
	}
	_, err = store.Save(r.ctx, r.state, linkKey(code), encrypted, r.admin.Now().Add(LinkLife), store.IfAbsent)
	return err
}

func signInWithLink(r *request) error {
	code := r.field("code")
	encrypted, version, err := store.Load[string](r.ctx, r.state, linkKey(code))
	if err == nil {
		err = store.Spend(r.ctx, r.state, linkKey(code), version, "", r.admin.Now().Add(LinkLife))
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrSpent) || err == nil && encrypted == "" {
		return admin.Errorf(admin.ErrUnauthenticated, "this link has expired, or has been used; run mcpgate console again")
	} else if err != nil {
		return err
	}
	credential, err := r.box.Decrypt(r.ctx, linkPurpose, encrypted, []byte(code))
	if err != nil {
		return err
	}
	return r.startSession(proof{Credential: string(credential)}, browser.Pending{})
}
