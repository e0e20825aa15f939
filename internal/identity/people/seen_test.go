package people_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/identity/people"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// noted pings with a new token, and reports whether that wrote to the directory.
func noted(c gatetest.Company, claims issuertest.Claims) bool {
	c.Helper()
	c.ResetCounts()
	gatetest.NewClient(c, c.URL, c.Issuer.Token(c.URL+"/mcp", issuertest.Claims{"groups": []string{"a"}}.With(claims))).Send("ping", "{}").Want(c, "ok")
	c.Settle()
	return c.StateTable.Writes() > 0
}

func TestAPersonIsNotedOnceAnHourOrWhenTheyChange(t *testing.T) {
	t.Parallel()
	c := gatetest.Setup{}.Company(gatetest.New(t))
	first, moved := c.Clock.Now().UTC().Truncate(time.Second), issuertest.Claims{"groups": []string{"b"}}
	for i, step := range []struct {
		after  time.Duration
		claims issuertest.Claims
		want   bool
	}{
		{0, nil, true},
		{59 * time.Minute, nil, false},
		{time.Minute, nil, true},
		{time.Second, moved, true},
		{time.Second, nil, false}, // Two clients take turns.
		{time.Second, moved, false},
		{10 * time.Minute, nil, true},
		{0, issuertest.Claims{"email": "new@example.com"}, true},
		{0, issuertest.Claims{"email": issuertest.Subject}, true},
	} {
		c.Clock.Advance(step.after)
		assert.Equal(t, noted(c, step.claims), step.want, fmt.Sprint("step ", i))
	}
	got := assert.OK(c.People.Get(t.Context(), c.Issuer.URL+"/", issuertest.Subject))(t)
	assert.Strings(t, got.Names(), "new@example.com", issuertest.Subject, issuertest.Email)
	assert.Equal(t, []time.Time{got.FirstSeen, got.LastSeen}, []time.Time{first, c.Clock.Now().UTC().Truncate(time.Second)})
}

func TestAWarmCallWithATokenCostsWhatOneWithAKeyDoes(t *testing.T) {
	t.Parallel()
	c := gatetest.Setup{}.Company(gatetest.New(t))
	cost := func(client gatetest.Client) [2]int {
		client.Call("notes__get", "").Want(t, "ok")
		c.Clock.Advance(time.Minute)
		c.ResetCounts()
		client.Call("notes__get", "").Want(t, "ok")
		reads, writes := c.Counts()
		return [2]int{reads, writes}
	}
	assert.Equal(t, cost(c.Person("pat")), cost(c.Bot))
}

func TestADirectoryThatFailsFailsNoCallAndIsTriedAgain(t *testing.T) {
	t.Parallel()
	c := gatetest.Setup{}.Company(gatetest.New(t))
	c.StateTable.Fail(func(_ storetest.Op, key store.Key) error {
		if key.Partition == "person#name" {
			return storetest.ErrDown
		}
		return nil
	})
	noted(c, nil)
	c.StateTable.Fail(nil)
	assert.Equal(t, noted(c, nil), false, "at once")
	c.Clock.Advance(time.Minute)
	assert.Equal(t, noted(c, nil), true, "a minute later")
	assert.Equal(t, len(assert.OK(c.People.Named(t.Context(), issuertest.Email))(t)), 1, "accounts")
}

func TestOddNamesAreListedOnceAndFoundWhole(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		c := gatetest.Setup{}.Company(g)
		long := strings.Repeat("é", 1000)
		names := []string{"pat", "pat lee", "Ünal\x00<b>", long + "a", long + "b"}
		for i, name := range names {
			noted(c, issuertest.Claims{"sub": fmt.Sprint(i), "email": "former"})
			noted(c, issuertest.Claims{"sub": fmt.Sprint(i), "email": name})
		}
		var listed []people.Entry
		for e, err := range c.People.All(t.Context(), "", "", 2) {
			assert.NoError(t, err)
			listed = append(listed, e)
		}
		assert.Equal(t, len(listed), len(names), "listed")
		for _, name := range names {
			assert.Equal(t, len(assert.OK(c.People.Named(t.Context(), strings.ToUpper(name)))(t)), 1, "accounts")
		}
	})
}
