package model

import (
	"fmt"
	"maps"
	"slices"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// A request is one for approval, as the model knows it.
type request struct {
	id             string
	owner          caller
	tenantSerial   int
	round          int
	approved, used bool
	withdrawn      bool
	seen           string // the version that an operator was shown while it was pending
}

func (x *trial) call() {
	for _, c := range x.credentials {
		if !c.operator && x.IntN(2) == 0 {
			x.callWith(c)
		}
	}
}

// callWith makes the call that needs approval. Each caller begins with the same arguments, and changes them only once it has run.
func (x *trial) callWith(c *credential) {
	who := x.model.caller(c)
	if who.serial == 0 {
		return
	}
	mine := &request{owner: who, tenantSerial: x.model.serials["tenant "+who.tenant]}
	for _, r := range x.requests {
		if r.owner.serial == who.serial && r.used {
			mine.round++
		} else if r.owner.serial == who.serial && !r.withdrawn {
			mine = r
		}
	}
	x.note("%s calls, in round %d", c.label, mine.round)
	reply := gatetest.NewClient(x, pick(x, x.gates).URL, c.secret).Call("notes__delete", fmt.Sprintf(`{"round":%d}`, mine.round))
	id := reply.Refusal().Text("approval")
	switch {
	case mine.approved:
		x.expect(reply.Outcome(), "ok", "an approved call")
		mine.used = true
		x.ran++
	case mine.id != "":
		x.expect(id, mine.id, "the request of a repeated call")
	default:
		x.expect(reply.Outcome(), "approval_required", "a call that nobody approved")
		x.expect(fmt.Sprint(slices.ContainsFunc(x.requests, func(r *request) bool { return r.id == id })), "false", "it was given another caller's request")
		mine.id, mine.seen = id, assert.OK(api.Approval(x.Context(), x.root(), admin.Ref{ID: id}))(x).Version
		x.requests = append(x.requests, mine)
	}
}

// approve acts on the latest requests as they were when they were made, whatever has become of them.
func (x *trial) approve() {
	for _, r := range x.requests[max(0, len(x.requests)-4):] {
		by := x.anOperator()
		entry := x.model.entry(by)
		if x.IntN(2) == 0 {
			by, entry = &credential{label: "the admin token", secret: gatetest.AdminToken}, operator{id: "admin", role: config.RoleAdmin}
		}
		x.note("%s approves %+v", by.label, *r)
		in, over := admin.Decision{ID: r.id}, admin.ErrConflict
		if x.IntN(2) == 0 {
			in.Seen, over = admin.Seen{r.seen}, admin.ErrVersion
		}
		_, err := api.Approve(x.Context(), pick(x, x.gates).API(by.secret), in)
		switch got := outcomeOf(err); {
		case entry.id == "":
			x.expect(got, refused, "approving")
		case entry.role == config.RoleAuditor:
			x.expect(got, string(admin.ErrForbidden), "approving")
		case entry.tenant != "" && x.model.serials["tenant "+entry.tenant] != r.tenantSerial:
			x.expect(got, string(admin.ErrNotFound), "approving for another tenant")
		case r.approved || !x.stillThere(r.owner):
			x.expect(got, string(over), "approving what is no longer pending")
		default:
			x.expect(got, "ok", "approving")
		}
		r.approved = r.approved || err == nil
	}
}

func (x *trial) stillThere(who caller) bool {
	return slices.Contains(slices.Collect(maps.Values(x.model.serials)), who.serial)
}

// withdraw takes back the latest approval, whatever has become of it.
func (x *trial) withdraw() {
	for _, r := range slices.Backward(x.requests) {
		if !r.approved {
			continue
		}
		x.note("withdraw %+v", *r)
		want := "ok"
		if r.used || r.withdrawn || !x.stillThere(r.owner) {
			want = string(admin.ErrConflict)
		}
		_, err := api.Withdraw(x.Context(), x.root(), admin.Decision{ID: r.id})
		x.expect(outcomeOf(err), want, "withdrawing")
		r.withdrawn = r.withdrawn || err == nil
		return
	}
}
