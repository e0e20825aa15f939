package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/credential"
)

const (
	// reserve is kept back from a function's deadline, to store what a visit found.
	reserve = 3 * time.Second
	// fairTrial is the least time in which a silent server may be blamed for it.
	fairTrial = 2 * time.Second
)

var errOutOfTime = errors.New("too little time is left to reach the server")

// A visit is the gateway's own exchange with a server: the part that a check and a discovery share.
type visit struct {
	fleet      *Fleet
	view       *config.View
	server     *config.Server
	credential *credential.Credential
	// listing holds the stored protocol, or the zero one, and gains what the visit finds.
	listing catalog.Listing
	// detected reports that the protocol was found anew.
	detected bool
	latency  time.Duration
}

// allow returns how long a visit that wants timeout may take within ctx's deadline.
func allow(ctx context.Context, timeout time.Duration) (time.Duration, error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return timeout, ctx.Err()
	}
	left := time.Until(deadline)
	if left -= min(reserve, left/4); left < min(timeout, fairTrial) {
		return 0, errOutOfTime
	}
	return min(timeout, left), ctx.Err()
}

// run lists the tools, and with everything the other lists too. It returns
// the server's Problem, or an error if the fault is the gateway's own.
func (v *visit) run(ctx context.Context, timeout time.Duration, everything bool) (*Problem, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := v.connect(limited)
	if forbidden(err) {
		v.credential.Forbidden(ctx)
	}
	if err == nil && everything {
		err = v.listTheRest(limited)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err == nil {
		v.scrubListing()
		return nil, nil
	}
	if problem := diagnose(err, v.credential.Secrets(), v.fleet.Now()); problem != nil {
		return problem, nil
	}
	return nil, errors.New(explain(err, v.credential.Secrets()))
}

// connect lists the tools by the stored protocol, and detects one only if there is none or it has stopped working.
func (v *visit) connect(ctx context.Context) (err error) {
	if v.credential, err = v.fleet.Credentials.For(ctx, v.view, v.server, nil); err != nil {
		return err
	}
	var stale error
	if v.listing.Protocol.Transport != "" {
		if stale = v.listTools(ctx); !mayHaveChanged(stale) {
			return stale
		}
	}
	protocol, err := v.fleet.Upstream.Detect(ctx, v.server, v.credential)
	if err != nil {
		return err
	}
	v.listing.Protocol, v.detected = protocol, true
	return v.listTools(ctx)
}

// forbidden reports a 403 that the credential has not already explained, as it does a lack of scopes.
func forbidden(err error) bool {
	failure, ok := errors.AsType[*upstream.Failure](err)
	_, explained := errors.AsType[*refusal.Error](err)
	return ok && failure.Status == http.StatusForbidden && !explained
}

// mayHaveChanged reports whether a server answered, but not as its stored protocol says that it would.
func mayHaveChanged(err error) bool {
	failure, ok := errors.AsType[*upstream.Failure](err)
	if !ok {
		return false
	}
	if failure.Kind == upstream.KindStatus {
		return failure.Status < http.StatusInternalServerError && failure.Status != http.StatusTooManyRequests
	}
	return failure.Kind == upstream.KindUnreadable || failure.Kind == upstream.KindProtocol
}

func (v *visit) target() upstream.Target {
	return upstream.Target{Server: v.server, Protocol: v.listing.Protocol, Credential: v.credential}
}

func (v *visit) listTools(ctx context.Context) (err error) {
	began := v.fleet.Now()
	defer func() { v.latency = v.fleet.Now().Sub(began) }()
	if v.listing.Protocol.Advertises("tools") {
		v.listing.Tools, err = v.fleet.Upstream.List(ctx, v.target(), wire.MethodListTools, "tools", v.view.Settings.Limits.ToolsPerServer)
		return err
	}
	// With no tools to list, any answer to a ping shows life, "method not found" included.
	_, err = v.fleet.Upstream.Send(ctx, v.target(), &upstream.Request{Method: "ping", Params: wire.Object{}})
	return err
}

func (v *visit) listTheRest(ctx context.Context) error {
	for _, list := range []struct {
		capability, method, field string
		into                      *[]jsontext.Value
		allowed                   []string
	}{
		{"prompts", wire.MethodListPrompts, "prompts", &v.listing.Prompts, v.server.AllowPrompts},
		{"resources", wire.MethodListResources, "resources", &v.listing.Resources, v.server.AllowResources},
		{"resources", wire.MethodListTemplates, "resourceTemplates", &v.listing.Templates, v.server.AllowResources},
	} {
		if !v.listing.Protocol.Advertises(list.capability) {
			continue
		}
		entries, err := v.fleet.Upstream.List(ctx, v.target(), list.method, list.field, v.view.Settings.Limits.ToolsPerServer)
		answer, _ := errors.AsType[*wire.Error](err)
		switch {
		case err == nil:
			*list.into = entries
		case answer != nil && answer.Code == wire.CodeMethodNotFound:
		case len(list.allowed) > 0:
			return err
		default: // A list of which nothing is allowed must not cost the server its tools.
			v.listing.Skipped = append(v.listing.Skipped, fmt.Sprintf("all %s: %s", list.field, explain(err, v.credential.Secrets())))
		}
	}
	return nil
}

// scrubListing removes any credential that the server has echoed into what clients will read.
func (v *visit) scrubListing() {
	secrets, l := v.credential.Secrets(), &v.listing
	for _, entries := range [][]jsontext.Value{l.Tools, l.Prompts, l.Resources, l.Templates} {
		for i := range entries {
			entries[i] = secrets.JSON(entries[i])
		}
	}
	l.Protocol.Capabilities, l.Protocol.Info = secrets.JSON(l.Protocol.Capabilities), secrets.JSON(l.Protocol.Info)
	l.Protocol.Instructions = secrets.Text(l.Protocol.Instructions)
}
