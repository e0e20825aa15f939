package admin

import (
	"context"
	"slices"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/upstream/catalog"
)

// Proposals are the untrusted and destinations that the scanner would declare of allowed tools.
type Proposals struct {
	Proposals []scan.Proposal `json:"proposals"`
	// More counts those that follow once these are accepted.
	More int `json:"more,omitzero"`
	// Undecided are the first of the tools that get no destinations, each with what stood in the way.
	Undecided []scan.Undecided `json:"undecided,omitempty"`
	// Version changes with any of them, and with the definitions that they rest on.
	Version string `json:"version,omitzero"`
}

// A ProposalQuery names one server, or none for all.
type ProposalQuery struct {
	Server string `json:"server,omitzero"`
}

// maxProposals keeps an answer and a form small.
const maxProposals = 500

// Proposals says what the stored definitions call for, and what is not declared yet.
func (a *Admin) Proposals(ctx context.Context, operator identity.Operator, q ProposalQuery) (Proposals, error) {
	return perform(ctx, a, operator, reading("server:proposals", q.Server), func(r *request) (Proposals, error) {
		return a.proposals(ctx, r, q.Server)
	})
}

func (a *Admin) proposals(ctx context.Context, r *request, id string) (Proposals, error) {
	servers, err := r.serverOrAll(id)
	if err != nil {
		return Proposals{}, err
	}
	found, digests := make([][]scan.Proposal, len(servers)), make([][]string, len(servers))
	undecided := make([][]scan.Undecided, len(servers))
	err = parallel(servers, func(i int, server *config.Server) error {
		s, err := a.loadServerView(ctx, r, server)
		if err == nil && server.ID == id && s.protocol() == nil {
			return undiscovered(id)
		}
		found[i], digests[i], undecided[i] = s.proposals()
		return err
	})
	all, left := slices.Concat(found...), slices.Concat(undecided...)
	shown := all[:min(len(all), maxProposals)]
	return Proposals{
		Proposals: shown, More: len(all) - len(shown), Undecided: left[:min(len(left), maxProposals)],
		Version: versionOf(shown, slices.Concat(digests...)[:len(shown)]),
	}, err
}

// proposals returns a server's, each with the digest of its tool.
func (s serverView) proposals() (proposals []scan.Proposal, digests []string, undecided []scan.Undecided) {
	allowed := s.forScan(slices.DeleteFunc(s.advertised(), func(t *catalog.Served) bool {
		return t.Invalid != "" || !slices.Contains(s.server.AllowTools, t.Name)
	})...)
	allowed.Entry = s.server
	all, undecided := scan.Propose(allowed)
	for _, p := range all {
		digest := ""
		if served := s.served(p.Tool); served != nil {
			if served.Changed && p.Key == scan.KeyDestinations {
				continue // Nobody knows yet which of its two schemas will be served.
			}
			digest = served.AdvertisedDigest
		}
		proposals, digests = append(proposals, p), append(digests, digest)
	}
	return proposals, digests, undecided
}

// AcceptProposalsInput is the input of AcceptProposals.
type AcceptProposalsInput struct {
	ProposalQuery
	// Seen takes the Version that Proposals gave for the same query, and is required.
	Seen Seen `json:"seen,omitempty"`
	// Except leaves some out, by their places in that list, from 0.
	Except []int `json:"except,omitempty"`
	EditOptions
}

// A ProposalEdit is an edit, and the proposals that it declared.
type ProposalEdit struct {
	Edit
	Accepted []scan.Proposal `json:"accepted"`
}

// AcceptProposals declares exactly the proposals that were seen. None is for a key that is declared, so it replaces nothing.
func (a *Admin) AcceptProposals(ctx context.Context, operator identity.Operator, in AcceptProposalsInput) (ProposalEdit, error) {
	var accepted []scan.Proposal
	edit, err := a.performEdit(ctx, operator, changing("tool:accept-proposals", in.Server).allTenants(), in.EditOptions, func(r *request, d *draft) error {
		if accepted = nil; len(in.Seen) == 0 {
			return Errorf(ErrInvalid, "give the version of the proposals that you saw; `mcpgate scan` shows them")
		}
		now, err := a.proposals(ctx, r, in.Server)
		if err != nil || len(now.Proposals) == 0 {
			return err
		}
		if err := in.Seen.check(shown{what: "the list of proposals", version: now.Version}); err != nil {
			return err
		}
		if slices.ContainsFunc(in.Except, func(at int) bool { return at < 0 || at >= len(now.Proposals) }) {
			return Errorf(ErrInvalid, "except takes places in the list, from 0 to %d", len(now.Proposals)-1)
		}
		for i, p := range now.Proposals {
			if !slices.Contains(in.Except, i) {
				d.declareProposal(p)
				accepted = append(accepted, p)
			}
		}
		if applied, err := a.Config.LastApplied(ctx); len(accepted) > 0 && (err != nil || len(applied.Servers) > 0) {
			d.warn("these labels are not in the file that was applied, and applying it again with --force would drop them; paste them into it, or replace it with what `mcpgate export` prints")
		}
		r.summarize("declared %d of the scanner's %d proposals", len(accepted), len(now.Proposals))
		return nil
	})
	if err != nil {
		return ProposalEdit{}, err
	}
	return ProposalEdit{edit, accepted}, nil
}

func (d *draft) declareProposal(p scan.Proposal) {
	server := d.server(p.Server)
	tool := server.Tools[p.Tool]
	switch {
	case p.Tool == "":
		server.Untrusted = true
		return
	case p.Key == scan.KeyUntrusted:
		tool.Untrusted = new(true)
	default:
		tool.Destinations = p.Destinations
	}
	declare(server, p.Tool, tool)
}
