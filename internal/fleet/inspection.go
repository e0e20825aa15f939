package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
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
	// deadlineMargin is kept back from a function's deadline, to store what an inspection found.
	deadlineMargin = 3 * time.Second
	// minTimeout is the shortest timeout that may count against a server.
	minTimeout = 2 * time.Second
)

var errOutOfTime = errors.New("too little time is left to reach the server")

// An inspection is the requests that the gateway makes of a server for itself: the part that a health check
// and a discovery share.
type inspection struct {
	fleet      *Fleet
	view       *config.View
	server     *config.Server
	head       catalog.Head
	credential *credential.Credential
	// listing starts with the stored protocol, or the zero one, and gains what the inspection finds.
	listing catalog.Listing
	// detected reports that the protocol was found anew.
	detected bool
	latency  time.Duration
	// unwatched says why nothing was listed, if the server is up and only the operator's login is wanting.
	unwatched string
	// noLogin reports that a REST API is inspected without a token, since no operator has one.
	noLogin bool
}

// fitTimeout shortens timeout to fit within ctx's deadline, and fails if too little is left.
func fitTimeout(ctx context.Context, timeout time.Duration) (time.Duration, error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return timeout, ctx.Err()
	}
	left := time.Until(deadline)
	if left -= min(deadlineMargin, left/4); left < min(timeout, minTimeout) {
		return 0, errOutOfTime
	}
	return min(timeout, left), ctx.Err()
}

// run lists the tools, and with allLists the prompts and resources too. It returns the server's Problem, or
// an error if the fault is the gateway's own.
func (in *inspection) run(ctx context.Context, timeout time.Duration, allLists bool) (*Problem, error) {
	var err error
	// The server's timeout starts once the gateway has its credential.
	in.credential, err = in.fleet.Credentials.For(ctx, in.view, in.server, nil)
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Code == refusal.AuthorizationRequired && credential.LoginIsOptional(in.server) {
		in.credential, err = in.fleet.Credentials.WithoutLogin(ctx, in.view, in.server)
		in.noLogin = true
	}
	if err == nil {
		err = in.list(ctx, timeout, allLists)
	}
	problem, err := in.judge(ctx, err)
	if problem == nil || !problem.needsLogin || !in.server.Auth.PerUser || in.head.Endpoint != in.server.Endpoint() {
		return problem, err
	}
	// People's own tokens need no operator's login, so all that matters is whether the server is up.
	if down, err := in.judge(ctx, in.knock(ctx, timeout)); err != nil || down != nil && down.passing && down.countsForBreaker {
		return down, err
	}
	in.unwatched, in.latency = strings.TrimPrefix(problem.Message, noCredential), 0
	return nil, nil
}

// judge parts the server's problems from the gateway's own.
func (in *inspection) judge(ctx context.Context, err error) (*Problem, error) {
	if err == nil || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if problem := diagnose(err, in.credential.Secrets(), in.fleet.Now()); problem != nil {
		return problem, nil
	}
	return nil, errors.New(errorText(err, in.credential.Secrets()))
}

func (in *inspection) list(ctx context.Context, timeout time.Duration, allLists bool) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var err error
	if in.server.IsREST() {
		if err = in.pingAPI(limited); in.wantsLogin(err) {
			err = nil // An API that refuses is up.
		}
	} else {
		err = in.connect(limited)
	}
	if isUnexplained403(err) {
		in.credential.Forbidden(ctx)
	}
	if err == nil && allLists {
		if in.server.IsREST() {
			if err = in.compileAPI(ctx, timeout); in.wantsLogin(err) {
				err = documentError{fmt.Errorf("it is not public; run `mcpgate servers login %s`, or save it as a file", in.server.ID)}
			}
		} else {
			err = in.listPromptsAndResources(limited)
		}
		in.listing.Settings = in.credential.Settings(ctx)
	}
	if err == nil {
		in.listing.Redact(in.credential.Secrets(), in.view.Settings.Limits)
	}
	return err
}

// wantsLogin reports whether err is a 401 or a 403 to a request that had no token.
func (in *inspection) wantsLogin(err error) bool {
	failure, ok := errors.AsType[*upstream.Failure](err)
	return in.noLogin && ok && failure.Kind == upstream.KindAuth
}

// knock sends a ping with no credential. A server that refuses it is up.
func (in *inspection) knock(ctx context.Context, timeout time.Duration) error {
	protocol, err := in.fleet.storedProtocol(ctx, in.server, in.head)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return in.fleet.Upstream.Ping(ctx, upstream.Target{Server: in.server, Protocol: protocol})
}

// connect lists the tools by the stored protocol, and detects one only if there is none or it has stopped working.
func (in *inspection) connect(ctx context.Context) error {
	var storedErr error
	if in.listing.Protocol.Transport != "" {
		if storedErr = in.listTools(ctx); !protocolMayHaveChanged(storedErr) {
			return storedErr
		}
	}
	protocol, err := in.fleet.Upstream.Detect(ctx, in.server, in.credential)
	if err != nil {
		return err
	}
	in.listing.Protocol, in.detected = protocol, true
	return in.listTools(ctx)
}

// isUnexplained403 reports a 403 that the credential has not already explained, as it does a lack of scopes.
func isUnexplained403(err error) bool {
	failure, ok := errors.AsType[*upstream.Failure](err)
	_, explained := errors.AsType[*refusal.Error](err)
	return ok && failure.Status == http.StatusForbidden && !explained
}

// protocolMayHaveChanged reports whether a server answered, but not as its stored protocol says that it would.
func protocolMayHaveChanged(err error) bool {
	failure, ok := errors.AsType[*upstream.Failure](err)
	if !ok {
		return false
	}
	if failure.Kind == upstream.KindStatus {
		return failure.Status < http.StatusInternalServerError && failure.Status != http.StatusTooManyRequests
	}
	return failure.Kind == upstream.KindUnreadable || failure.Kind == upstream.KindProtocol
}

func (in *inspection) target() upstream.Target {
	return upstream.Target{Server: in.server, Protocol: in.listing.Protocol, Credential: in.credential}
}

func (in *inspection) listTools(ctx context.Context) (err error) {
	began := in.fleet.Now()
	defer func() { in.latency = in.fleet.Now().Sub(began) }()
	if in.listing.Protocol.Advertises("tools") {
		in.listing.Tools, err = in.fleet.Upstream.List(ctx, in.target(), wire.MethodListTools, "tools", in.view.Settings.Limits.ToolsPerServer)
		return err
	}
	return in.fleet.Upstream.Ping(ctx, in.target()) // With no tools to list, that shows that the server is up.
}

func (in *inspection) listPromptsAndResources(ctx context.Context) error {
	for _, list := range []struct {
		capability, method, field string
		into                      *[]jsontext.Value
		allowed                   []string
	}{
		{"prompts", wire.MethodListPrompts, "prompts", &in.listing.Prompts, in.server.AllowPrompts},
		{"resources", wire.MethodListResources, "resources", &in.listing.Resources, in.server.AllowResources},
		{"resources", wire.MethodListTemplates, "resourceTemplates", &in.listing.Templates, in.server.AllowResources},
	} {
		if !in.listing.Protocol.Advertises(list.capability) {
			continue
		}
		entries, err := in.fleet.Upstream.List(ctx, in.target(), list.method, list.field, in.view.Settings.Limits.ToolsPerServer)
		answer, _ := errors.AsType[*wire.Error](err)
		switch {
		case err == nil:
			*list.into = entries
		case answer != nil && answer.Code == wire.CodeMethodNotFound:
		case len(list.allowed) > 0:
			return err
		default: // A list of which nothing is allowed must not cost the server its tools.
			in.listing.Skipped = append(in.listing.Skipped, fmt.Sprintf("all %s: %s", list.field, errorText(err, in.credential.Secrets())))
		}
	}
	return nil
}
