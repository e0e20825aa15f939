package model

import (
	"slices"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/test/assert"
)

// correctAnAgent changes an agent's scopes, and may move it, which makes it another agent.
func (x *trial) correctAnAgent() {
	id, tenant, f := pick(x, agents), pick(x, tenants), x.model.clone()
	a, exists := f.agents[id]
	if !exists || !f.tenants[tenant] || a.key != "" && tenant != a.tenant {
		return
	}
	a.tenant, a.scoped = tenant, !a.scoped
	x.note("correct agent %s to %+v", id, a)
	scopes := append([]string{}, a.entry(id).Scopes...)
	assert.OK(api.UpdateAgent(x.Context(), x.root(), admin.UpdateAgentInput{ID: id, Tenant: &tenant, Scopes: &scopes}))(x)
	f.agents[id] = a
	x.live(f)
}

func (x *trial) correctOrRemoveAnOperator() {
	f := x.model.clone()
	at := f.operator(pick(x, operators))
	if at < 0 {
		return
	}
	o := &f.operators[at]
	if o.key == "" && x.IntN(3) == 0 {
		x.note("remove operator %s", o.id)
		assert.OK(api.RemoveOperator(x.Context(), x.root(), admin.EditRef{ID: o.id}))(x)
		f.operators = slices.Delete(f.operators, at, at+1)
		x.live(f)
		return
	}
	if o.role = pick(x, roles); o.key == "" && o.group != "" {
		o.group = pick(x, groups)
	}
	x.note("correct operator to %+v", *o)
	assert.OK(api.UpdateOperator(x.Context(), x.root(), admin.UpdateOperatorInput{ID: o.id, Role: &o.role, Value: new(x.operatorEntry(*o).Value)}))(x)
	x.live(f)
}
