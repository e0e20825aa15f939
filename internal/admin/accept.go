package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/upstream/catalog"
)

// A Change is an advertised definition that differs from its pin.
type Change struct {
	Type     catalog.Type `json:"type"`
	Name     string       `json:"name"` // the public name, or the URI
	Server   string       `json:"server"`
	Original string       `json:"original"`
	Withheld bool         `json:"withheld"`     // false if only text differs
	New      bool         `json:"new,omitzero"` // a resource that is listed without its text
	Pinned   string       `json:"pinned"`       // the pin's digest
	Digest   string       `json:"digest"`       // what AcceptTools takes
	Diff     string       `json:"diff"`
	// Warnings are of the new definition: the guards that would no longer fit it, and the scanner's high findings.
	Warnings []string `json:"warnings,omitempty"`
}

// AcceptInput is the input of AcceptTools. Each map holds the Digest of each Change of one type that the
// operator was shown, by its Original name.
type AcceptInput struct {
	Server    string            `json:"-" path:"id"`
	Digests   map[string]string `json:"digests,omitempty"` // of tools
	Prompts   map[string]string `json:"prompts,omitempty"`
	Resources map[string]string `json:"resources,omitempty"`
	Templates map[string]string `json:"templates,omitempty"`
	// Instructions has the one name "instructions".
	Instructions map[string]string `json:"instructions,omitempty"`
}

func (in *AcceptInput) byType() map[catalog.Type]*map[string]string {
	return map[catalog.Type]*map[string]string{
		catalog.Tool: &in.Digests, catalog.Prompt: &in.Prompts, catalog.Resource: &in.Resources, catalog.Template: &in.Templates, catalog.Instructions: &in.Instructions,
	}
}

// Add names one version to accept. It ignores an unknown type.
func (in *AcceptInput) Add(of catalog.Type, name, digest string) {
	if digests := in.byType()[of]; digests != nil {
		if *digests == nil {
			*digests = map[string]string{}
		}
		(*digests)[name] = digest
	}
}

func (in *AcceptInput) versions() map[catalog.Ref]string {
	versions := map[catalog.Ref]string{}
	for of, digests := range in.byType() {
		for name, digest := range *digests {
			versions[catalog.Ref{Type: of, Name: name}] = digest
		}
	}
	return versions
}

// Accepted lists the pins that moved.
type Accepted struct {
	Changes  []catalog.Change `json:"changes"`
	Warnings []string         `json:"warnings,omitempty"` // of guards that do not fit the new definitions
}

// AcceptTools moves pins to exactly the definitions that were shown. If the server has changed any again, none moves.
func (a *Admin) AcceptTools(ctx context.Context, operator identity.Operator, in AcceptInput) (Accepted, error) {
	return perform(ctx, a, operator, changing("tool:accept", in.Server).allTenants(), func(r *request) (Accepted, error) {
		server, err := r.server(in.Server)
		if err != nil {
			return Accepted{}, err
		}
		versions := in.versions()
		if len(versions) == 0 {
			return Accepted{}, Errorf(ErrInvalid, "give the digest of each definition to accept, as `mcpgate tools show` or `servers show` prints it")
		}
		changes, err := a.Fleet.Accept(ctx, in.Server, versions)
		if errors.Is(err, catalog.ErrNotAcceptable) {
			return Accepted{}, a.whyNotAccepted(ctx, r, server, versions, err)
		} else if err != nil {
			return Accepted{}, err
		}
		moves := []string{fmt.Sprintf("accepted %d definitions", len(changes))}
		for _, change := range changes {
			name := catalog.Ref{Type: change.Type, Name: change.Name}.Label()
			if change.Type == catalog.Tool {
				name = r.View.PublicName(in.Server, change.Name)
			}
			moves = append(moves, name+" at "+change.To)
		}
		r.summarize("%s", strings.Join(moves, "; "))
		accepted := Accepted{Changes: changes}
		faults, _ := guardFaults(ctx, r.policy(), server, a.storedCatalogs()) // The pins have moved either way.
		for _, fault := range faults {
			if in.Digests[fault.tool] != "" {
				accepted.Warnings = append(accepted.Warnings, r.View.PublicName(server.ID, fault.tool)+fault.String())
			}
		}
		return accepted, nil
	})
}

// whyNotAccepted adds the differences from what was seen. The code stays ErrConflict, which clients of this operation expect.
func (a *Admin) whyNotAccepted(ctx context.Context, r *request, server *config.Server, versions map[catalog.Ref]string, cause error) error {
	s, err := a.loadServerView(ctx, r, server)
	if err != nil {
		return cause
	}
	stale, ok := errors.AsType[*Error](a.checkSeenRefs(ctx, s, slices.SortedFunc(maps.Keys(versions), catalog.Ref.Compare), slices.Collect(maps.Values(versions))))
	if !ok {
		return cause
	}
	stale.Code = ErrConflict
	return stale
}
