package authserver_test

import (
	"testing"

	"mcpgate/internal/test/gatetest"
)

func TestSmoke(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		c := gatetest.Setup{}.Company(g)
		c.Person("pat", "a").Call("notes__get", "{}").Want(t, "ok")
		cl := c.Register("x")
		r := cl.Refresh(cl.SignIn().RefreshToken)
		gatetest.NewClient(t, g.URL, r.AccessToken).On(g.Instance(g.OneAddress)).Call("notes__get", "{}").Want(t, "ok")
	})
}
