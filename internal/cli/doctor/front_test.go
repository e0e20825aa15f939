package doctor_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/doctor"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func TestAGatewayThatSignsClientsInItself(t *testing.T) {
	c := gatetest.Setup{}.Company(gatetest.New(t))
	for _, settings := range []string{"", "settings: {sign_in: {registration: closed, metadata_hosts: []}}"} {
		c.Reapply(gatetest.Setup{Rest: settings})
		report := doctor.Run(t.Context(), doctor.Options{URL: c.URL, Key: c.Bot.Key, FrontIssuers: []string{c.Issuer.URL}})
		for _, finding := range report {
			assert.Equal(t, finding.Status, doctor.OK, finding.Detail)
		}
		assert.Contains(t, fmt.Sprint(report), c.URL+"/oauth/callback", "/me/callback")
	}
	status := assert.OK(api.Status(t.Context(), c.API(gatetest.AdminToken)))(t)
	assert.Contains(t, strings.Join(status.RedirectURIs, " "), c.URL+"/oauth/callback", c.URL+"/console/callback")
	for want, metadata := range map[string]issuertest.Claims{"no refresh_token grant": {"grant_types_supported": []string{"authorization_code"}}, "needs a domain": {"token_endpoint": nil}} {
		c.Issuer.SetMetadata(metadata)
		assert.Contains(t, fmt.Sprint(doctor.Run(t.Context(), doctor.Options{URL: c.URL, FrontIssuers: status.FrontIssuers})), want)
	}

	for _, lost := range []string{"/oauth/", "/oauth/token"} {
		front := c.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, lost) {
				next = http.NotFoundHandler()
			}
			next.ServeHTTP(w, r)
		})
		c.Reapply(gatetest.Setup{Rest: "settings: {public_url: " + front + "}"})
		if report := doctor.Run(t.Context(), doctor.Options{URL: front}); !report.Failed() || !strings.Contains(fmt.Sprint(report), "Route "+front+"/oauth/") {
			t.Errorf("with %s not routed: %+v", lost, report)
		}
	}
}
