//go:build unix

package soak

import (
	"fmt"
	"strings"

	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/test/gatetest"
)

func (s *soak) configuration() []byte {
	// Tokens name one address for all instances, as behind a balancer.
	text := fmt.Appendf(nil, `
settings:
  public_url: %s
  health_interval: 5s
  approvals: {ttl: 2m, max_pending: 200}
issuers:
  - {url: %s, network: private, front: true, client_id: %s, tenant_claim: org}
clients:
  - {id: %s, redirect_uris: [%q]}
workflows:
  - id: move
    steps:
      - {id: first, tool: stateful__put, arguments: {nonce: "{{input.nonce}}.first", password: "{{input.password}}"}}
      - {id: second, tool: stateless__delete, arguments: {nonce: "{{input.nonce}}.second", after: "{{steps.first}}"}}
      - {id: third, tool: modern__put, arguments: {nonce: "{{input.nonce}}.third"}}
servers:
`, s.cluster.sleeper.url, s.issuer.URL, issuertest.ClientID, clientID, gatetest.OAuthRedirect)
	for _, u := range s.upstreams {
		text = fmt.Appendf(text, `
  - {id: %[1]s, enabled: true, headers: {X-Api-Key: "${secret:%[1]s}"}, timeout: %[2]s, max_response_bytes: 32768,
    breaker: {threshold: %[3]d, base: 50ms, max: 200ms}, %[4]s}
`, u.id, timeout, breakerThreshold, u.entry)
	}
	text = append(text, "tenants:\n"...)
	for _, tenant := range tenants {
		text = fmt.Appendf(text, "  - id: %[1]s\n    allow_servers: [stateless, stateful, modern, legacy, rest, contested, only%[1]s]\n", tenant)
		if tenant == tenantOf(markedByRun) || tenant == tenantOf(markedAsCaller) {
			text = fmt.Appendf(text, "    after_untrusted: require_approval\n    trusted_destinations: [%s]\n", colleague)
		}
	}
	text = fmt.Appendf(text, "  - {id: %s, allow_servers: [contested]}\n", rogue)
	text = append(text, "operators:\n"...)
	for _, tenant := range tenants {
		text = fmt.Appendf(text, "  - {id: %[1]s-operator, role: operator, tenant: %[1]s, key: '${%[1]s}'}\n", tenant)
	}
	text = append(text, "agents:\n"...)
	for _, agent := range agents {
		text = fmt.Appendf(text, "  - id: %s\n    tenant: %s\n    key: ${%s}\n", agent, tenantOf(agent), strings.ReplaceAll(agent, "-", "_"))
		switch agent {
		case agents[0]: // It is never reached, but has the counters written.
			text = append(text, "    rate_limit: {calls: 1000000}\n"...)
		case markedByRun:
			text = append(text, "    mark_scope: run\n"...)
		case owned:
			text = fmt.Appendf(text, "    owner: '%s#%s'\n", s.issuer.URL, owner)
		}
	}
	return text
}
