package console

import (
	"net/url"
	"slices"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/scan"
)

type proposalsPage struct {
	admin.Proposals
	Server string // "" for all
}

// Tick names a proposal in a form. Its place would name another once the list has changed.
func (proposalsPage) Tick(p scan.Proposal) string {
	return url.PathEscape(p.Server) + "/" + url.PathEscape(p.Tool) + "/" + p.Key
}

func showProposals(r *request) (err error) {
	page := proposalsPage{Server: r.field("server")}
	if page.Proposals, err = r.admin.Proposals(r.ctx, r.operator, admin.ProposalQuery{Server: page.Server}); err != nil {
		return err
	}
	return r.show("proposals", "Proposed labels", page)
}

func acceptProposals(r *request) error {
	in := admin.AcceptProposalsInput{ProposalQuery: admin.ProposalQuery{Server: r.field("server")}, Seen: r.seen(), EditOptions: r.edit()}
	if len(r.PostForm["accept"]) == 0 {
		return admin.Errorf(admin.ErrInvalid, "tick the proposals to accept")
	}
	if len(r.PostForm["shown"]) == 0 { // Nothing would then be left out.
		return admin.Errorf(admin.ErrInvalid, "the form does not say which proposals it showed; load the page again")
	}
	for i, shown := range r.PostForm["shown"] {
		if !slices.Contains(r.PostForm["accept"], shown) {
			in.Except = append(in.Except, i)
		}
	}
	edit, err := r.admin.AcceptProposals(r.ctx, r.operator, in)
	back := "access"
	if in.Server != "" {
		back = serverAddress(in.Server)
	}
	return r.edited(back, "Accepted "+count(len(edit.Accepted), "proposal")+".", edit.Edit, err)
}
