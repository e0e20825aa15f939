package api_test

import (
	"errors"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func TestTheTokenKeyRotatesAcrossInstances(t *testing.T) {
	t.Parallel()
	c := gatetest.Setup{}.Company(gatetest.New(t))
	other, root, client := c.Instance(c.OneAddress), c.API(gatetest.AdminToken), c.Register("Editor")
	rotate := func(now bool) (admin.SigningKey, error) {
		return api.RotateSigningKey(t.Context(), root, admin.RotateSigningKeyInput{Use: config.SignsTokens, Now: now})
	}
	want := func(tokens gatetest.OAuthReply, outcome string) {
		t.Helper()
		for _, g := range []*gatetest.Gate{c.Gate, other} {
			gatetest.NewClient(t, g.URL, tokens.AccessToken).Call("notes__get", "").Want(t, outcome)
		}
	}
	first := client.SignIn()
	want(first, "ok")

	rotated := assert.OK(rotate(false))(t)
	second := client.Refresh(first.RefreshToken)
	want(second, "ok") // The other instance has yet to hear of its key.
	if _, err := rotate(false); !errors.Is(err, admin.ErrConflict) {
		t.Errorf("a rotation that would end the first key early gave %v", err)
	}
	c.Reapply(gatetest.Setup{Agent: "owner: pat"})
	assert.Equal(t, assert.OK(api.SigningKeys(t.Context(), root, admin.Paging{}))(t).Items[0], rotated, "the key after an apply")
	c.Clock.Advance(14 * time.Minute)
	want(first, "ok")

	assert.OK(rotate(true))(t)
	c.Clock.Advance(5 * time.Second)
	want(first, "-31000")
	want(second, "-31000")
	want(client.At(other).Refresh(second.RefreshToken), "ok")
}
