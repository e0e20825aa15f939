package api_test

import (
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestAToolThatOnlyASessionWouldHaveIsExplained(t *testing.T) {
	t.Parallel()
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		ctx, g := t.Context(), gatetest.New(t)
		s.SetTools(gatetest.Tools("get", "delete")...)
		gatetest.Setup{Server: "tools: {put: {effect: write}, get: {description: Mine.}}"}.Apply(g, s)
		root := g.API(gatetest.AdminToken)
		detail := assert.OK(api.Tool(ctx, root, admin.ToolRef{Name: "notes__put", Agent: "bot"}))(t)
		hasSessions := s.Flavour == upstreamtest.Stateful || s.Flavour == upstreamtest.LegacySSE
		for _, why := range []string{assert.OK(api.Status(ctx, root))(t).Servers[0].WhyMissing, detail.Tool.Withheld, detail.Explanation.Because().Detail} {
			assert.Equal(t, strings.Contains(why, "must not define a tool for everyone"), hasSessions, why)
		}
		assert.Equal(t, assert.OK(api.Tool(ctx, root, admin.ToolRef{Name: "notes__get"}))(t).Tool.Description, "Mine.")
	})
}
