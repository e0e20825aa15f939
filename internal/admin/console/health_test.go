package console_test

import (
	"testing"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func TestFleetShowsTheGatewaysOwnProblems(t *testing.T) {
	g := newTwoTenants(t)
	everyTenant, oneTenant := g.asAdmin(), g.as("acme-admin")
	g.StateTable.Fail(func(op storetest.Op, _ store.Key) error {
		if op.Writes() {
			return storetest.ErrDown
		}
		return nil
	})
	assert.Contains(t, everyTenant.get("").body, "The store cannot be written", storetest.ErrDown.Error())
	assert.Contains(t, oneTenant.get("").body, "The store cannot be written")
	assert.NotContains(t, oneTenant.get("").body, storetest.ErrDown.Error())
}
