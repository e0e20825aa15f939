package file

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
)

const (
	oneServer = "servers: [{id: a, url: https://example.com, allow_tools: [get, put, drop], read_only_tools: get, tools: {drop: {effect: destructive, rate_limit: {calls: 5}}}}]\n"
	oneTenant = "tenants: [{id: t}]\n"
	oneIssuer = oneTenant + "issuers: [{url: https://id.example.com, tenant: t}]\n"
)

func server(keys string) string  { return "servers: [{id: a, url: https://example.com, " + keys + "}]" }
func serverAt(url string) string { return "servers: [{id: a, url: '" + url + "'}]" }
func front(keys string) string {
	return oneTenant + "issuers: [{url: https://id.example.com, tenant: t, front: true, client_id: g, " + keys + "}]\n"
}
func skill(keys string) string {
	return oneServer + "skills: [{id: s, tools: [a__get, a__put, a__drop], " + keys + "}]"
}
func forbid(when string) string {
	return "\nrules: [{id: r, cedar: 'forbid (principal, action, resource) when { " + when + " };'}]"
}
func steps(list string) string { return oneServer + "workflows: [{id: w, steps: [" + list + "]}]" }
func input(schema, arguments string) string {
	return oneServer + "workflows: [{id: w, input_schema: " + schema + ", steps: [{id: s, tool: a__get, arguments: " + arguments + "}]}]"
}

// Each file has one fault, and must give one problem.
func TestProblems(t *testing.T) {
	var many []string
	for i := range config.MaxSteps + 1 {
		many = append(many, fmt.Sprintf("{id: s%d, tool: a__get}", i))
	}
	for _, c := range [][2]string{
		{"server: []", `did you mean "servers"?`},
		{"mcpServers: {}", "mcpgate import"},
		{"servers: {a: {url: https://example.com}}", "servers: expected a list"},
		{"servers: [{name: a, url: https://example.com}]", `did you mean "id"?`},
		{"settings: {tool_separator: .}", "settings.tool_separator: must be"},
		{"settings: {max_tool_name: 500}", "from 24 to 128"},
		{"settings: {audit_retention: 90}", "gone after 1m30s"},
		{"settings: {broker: {max_result_chars: 6.000}}", "expected a whole number"},
		{"settings: {public_url: example.com}", "expected an http or https URL"},
		{"settings: {sign_in: {metadata_hosts: https://claude.ai}}", "a host's exact name"},
		{"settings: {sign_in: {redirect_hosts: '*.example.com'}}", "a host's exact name"},
		{"settings: {sign_in: {redirect_hosts: 127.0.0.1}}", `write "localhost"`},
		{"settings: {sign_in: {redirect_schemes: javascript}}", "an application's own scheme"},
		{"settings: {sign_in: {redirect_schemes: 'cursor://'}}", "an application's own scheme"},
		{"settings: {sign_in: {grant_ttl: 30}}", "signed out after 30s"},
		{oneTenant + "issuers: [{url: https://id.example.com, tenant: t, front: true}]", "client_id: is required with front"},
		{oneTenant + "issuers: [{url: https://id.example.com, tenant: t, authorize_params: {a: b}}]", "only with front"},
		{oneTenant + "issuers: [{url: https://id.example.com, tenant: t, front_only: true}]", "no way to sign in"},
		{front("authorize_params: {scope: x}"), "the issuer's scopes"},
		{front("authorize_params: {redirect_uri: x}"), "cannot be set"},
		{oneIssuer + "clients: [{id: c, redirect_uris: https://c.example.com}]", "no issuer has front"},
		{front("") + "clients: [{id: c}]", "redirect_uris: is required"},
		{front("") + "clients: [{id: c, redirect_uris: http://c.example.com}]", "https, or http to localhost"},
		{front("") + "clients: [{id: c, redirect_uris: 'https://c.example.com/*'}]", "no fragment or wildcard"},
		{"settings: {allowed_origins: '*'}", "no wildcards"},
		{"settings: {allowed_origins: 'null'}", "expected a scheme"},
		{"settings: {allowed_origins: 'https://App.example.com:443/'}", `write "https://app.example.com"`},
		{"settings: {approvals: {webhook: {url: 'https://hooks.slack.com/a'}}}", "is a credential"},
		{"settings: {approvals: {webhook: {url: 'http://10.0.0.1/'}}}", "network: private"},
		{"settings: {limits: {servers: 1}}\nservers: [{id: a, url: https://a.example}, {id: b, url: https://b.example}]", "the limit is 1"},
		{"settings: {limits: {tools_per_server: 2}}\n" + oneServer, "the limit is 2"},

		{server("filters: [cards]"), `did you mean "card"?`},
		{server("argument_filters: [ssn, ssn]"), "listed twice"},
		{server("allow_tools: [get], filters: [ssn], tools: {get: {skip_filters: [email]}}"), `has no filter "email" to skip`},
		{"filters: [{id: f}]", "exactly one of"},
		{"filters: [{id: f, detect: [card], pattern: x}]", "exactly one of"},
		{"filters: [{id: Card, pattern: x}]", "id of a built-in filter"},
		{"filters: [{id: f, detect: [emails]}]", `did you mean "email"?`},
		{"filters: [{id: f, detect: [email], action: drop}]", "redact, block"},
		{"filters: [{id: f, pattern: x, timeout: 1s}]", "does not apply"},
		{"filters: [{id: f, pattern: 'x*'}]", "matches the empty text"},
		{"filters: [{id: f, pattern: '/EMP-[0-9]+/i'}]", "(?i)"},
		{`filters: [{id: f, pattern: '/a\/[0-9]+/'}]`, "between slashes"},
		{"filters: [{id: f, pattern: '(?=x)'}]", "no lookaround"},
		{`filters: [{id: f, pattern: "\bx"}]`, "backspace"},
		{"filters: [{id: f, url: 'http://10.0.0.1/'}]", "network: private"},
		{"filters: [{id: f, url: 'https://example.com', secret: hunter2}]", "cannot be written"},
		{"filters: [{id: f, url: 'https://example.com', timeout: 1m}]", "at most 30s"},

		{"servers: [{id: a}]", "servers[a].url: is required"},
		{"servers: [{id: my server, url: https://example.com}]", "servers[0].id: \"my server\" is not a valid id"},
		{"servers: [{id: MCPGate, url: https://example.com}]", "gateway's own tools"},
		{"servers: [{id: a__b, url: https://example.com}]", "cannot contain the tool separator"},
		{"servers: [{id: mcpgate_, url: https://example.com}]", "could not be told"},
		{"servers: [{id: a_, url: https://a.example}, {id: a, url: https://b.example}]", `"a_" could not be told from those of "a"`},
		{"servers: [{id: a, url: https://a.example}, {id: A, url: https://b.example}]", "an earlier entry has the id"},
		{"servers: [{id: " + strings.Repeat("a", 60) + ", url: https://example.com, allow_tools: long_name}]", "cannot fit in 64"},
		{serverAt("http://example.com"), "network: private"},
		{serverAt("https://127.0.0.1/"), "network: private"},
		{serverAt("https://example.com/?a=b"), "allow_query"},
		{serverAt("https://example.com/#a"), "fragment"},
		{serverAt("https://${secret:a}/mcp"), "cannot hold a reference outside its path"},
		{serverAt("https://example.com${secret:a}/mcp"), "cannot hold a reference outside its path"},
		{serverAt("https://example.com/mcp?key=${secret:a}"), "give a parameter under query"},
		{serverAt("https://example.com/${secret:a/mcp"), "no closing brace"},
		{serverAt("https://example.com/${AWS_SESSION_TOKEN}"), "never resolved"},
		{serverAt("https://example.com/${secret:a}/{id}"), "placeholder"},
		{serverAt("https://{tenant}.example.com/"), "placeholder"},
		{serverAt("https://example.com/a\u200b"), "invisible"},
		{server("transport: stdio"), "behind HTTP"},
		{server("transport: see"), `did you mean "sse"?`},
		{server("enabled: maybe"), "true or false"},
		{server("timeout: 0"), "more than zero"},
		{server("breaker: {max: 10s}"), "shorter than base, which is 30s"},
		{server("allow_tools: ['get_*']"), "no wildcards"},
		{server("allow_tools: [a, a]"), "listed twice"},
		{server("allow_tools: 'a, b'"), "write [a, b]"},
		{server("allow_tools: [~]"), "is null"},
		{server(`allow_tools: ["a\u200b"]`), "invisible character"},
		{server("allow_resources: ['repo://*']"), "already a prefix"},
		{server("allow_resources: ['']"), "start of a URI"},
		{server("allow_tools: delete, tools: {delet: {effect: destructive}}"), `did you mean "delete"?`},
		{server("allow_tools: a, read_only_tools: a, tools: {a: {effect: write}}"), "is in read_only_tools"},
		{server("allow_tools: a, tools: {a: {paths: p}}"), "no sandbox"},
		{server("allow_tools: a, tools: {a: {targets: ['urls[0]']}}"), "dotted path"},
		{server("allow_tools: a, tools: {a: {rate_limit: {per: 1m}}}"), "rate_limit.calls: is required"},
		{server("sandbox: {root: srv}"), "absolute path"},
		{server("sandbox: {root: /srv/../etc}"), "absolute path"},
		{server("sandbox: {root: '/srv/{user}'}"), "{tenant} and {run}"},
		{server("headers: {content-type: text/plain}"), "sets this header itself"},
		{server("headers: {Mcp-Param-Region: eu}"), "sets this header itself"},
		{server("headers: {'X Y': a}"), "not a valid header name"},
		{server(`headers: {X-A: "a\r\nB: c"}`), "line break"},
		{server("headers: {X-A: a, x-a: b}"), "given twice"},
		{server("headers: {X-A: '${A'}"), "no closing brace"},
		{server("headers: {X-A: '${A:-b}'}"), "no default value"},
		{server("headers: {X-A: '${AWS_SESSION_TOKEN}'}"), "never resolved"},
		{server("headers: {X-A: '${mcpgate_admin_token}'}"), "never resolved"},
		{server("headers: {Authorization: '${A}'}, auth: {type: sigv4}"), "auth block sets this header"},
		{server("auth: {client_id: a}"), "auth.type: is required; use one of"},
		{server("auth: {type: client-credentials, client_id: a}"), "client_secret or private_key"},
		{server("auth: {type: authorization-code, client_secret: '${A}'}"), "client_id: is required"},
		{server("auth: {type: sigv4, per_user: true}"), "does not apply to the type sigv4"},
		{server("auth: {type: sigv4, role_arn: mcp}"), "not a role's ARN"},
		{server("auth: {type: authorization-code, authorize_params: {State: x}}"), "safety depends on this parameter"},
		{server("auth: {type: authorization-code, authorize_params: {request_uri: x}}"), "safety depends on this parameter"},
		{server("auth: {type: authorization-code, authorize_params: {scope: x}}"), "use auth.scopes"},
		{server("auth: {type: authorization-code, authorize_params: {hd: '${secret:a}'}}"), "not resolved here"},
		{server("auth: {type: client-credentials, client_id: a, client_secret: '${A}', assume_pkce: true}"), "does not apply"},
		{server("auth: {type: client-credentials, client_id: a, client_secret: '${A}', token_url: 'http://example.com'}"), "token_url: "},
		{server("auth: {type: client-credentials, client_id: a, client_secret: '${A}', authorize_url: 'https://a.example'}"), "does not apply"},
		{server("auth: {type: authorization-code, client_id: a, token_url: 'https://a.example'}"), "needs authorize_url"},
		{server("auth: {type: authorization-code, client_id: a, authorize_url: 'https://a.example'}"), "needs token_url"},
		{server("auth: {type: authorization-code, authorize_url: 'https://a.example', token_url: 'https://a.example'}"), "client_id: is required"},
		{server("auth: {type: authorization-code, client_id: a, authorize_url: 'https://a.example', token_url: 'https://a.example'}"), "assume_pkce: true"},
		{server("auth: {type: authorization-code, client_id: a, assume_pkce: true, authorize_url: 'http://a.example', token_url: 'https://a.example'}"), "authorize_url: "},
		{server("auth: {type: authorization-code, client_id: a, assume_pkce: true, authorize_url: 'https://a.example?p=1', token_url: 'https://a.example'}"), "in authorize_params"},

		{oneServer + "tenants: [{id: t, allow_servers: b}]", `tenants[t].allow_servers[0]: there is no server "b"`},
		{oneServer + "tenants: [{id: t, allow_tools: get}]", `did you mean "a__get"?`},
		{oneServer + "tenants: [{id: t, allow_tools: other__list}]", `tenant "t" names "other__list", but there is no server "other"`},
		{"tenants: [{id: t, trusted_destinations: ['@acme.com', '*@acme.com']}]", "trusted_destinations[1]: "},
		{"tenants: [{id: t, trusted_destinations: [*.acme.com]}]", "put quotes around it"},
		{"tenants: [{id: t, mark_ttl: 24}]", "gone after 24s"},
		{server("trusted: true"), "says the opposite"},
		{server("allow_tools: a, tools: {a: {destinations: }}"), "write [] for a write that stays inside"},
		{server("allow_tools: a, tools: {a: {destinations: ''}}"), "has no value"},
		{server("allow_tools: a, tools: {a: {destinations: pat@acme.com}}"), "trusted_destinations"},
		{oneTenant + forbid("principal.marked"), "no tenant's callers are ever marked"},
		{forbid("context.marked"), "write principal.marked"},
		{forbid(`principal.marked == "true"`), "a boolean never equals a string"},
		{"tenants: [{id: t, target_scope: [example.com, 10.0.0.0/33]}]", "target_scope[1]: "},
		{"tenants: [{id: acme}]\nagents: [{id: ci, tenant: acne}]", `did you mean "acme"?`},
		{oneTenant + "agents: [{id: ci, tenant: t, skills: s}]", `no skill "s"`},
		{oneTenant + "agents: [{id: ci, tenant: t, scopes: read write}]", "one word"},
		{oneTenant + "agents: [{id: ci, tenant: t, key: '${secret:a}'}]", "must be a ${VAR}"},
		{oneTenant + "agents: [{id: ci, tenant: t, key: '${K}'}]\noperators: [{id: o, role: admin, key: '${K}'}]", "also agents[ci].key"},
		{"issuers: [{url: https://id.example.com}]", "every token of this issuer would be refused"},
		{oneTenant + "issuers: [{url: https://id.example.com/.well-known/openid-configuration, tenant: t}]", "not the issuer"},
		{oneTenant + "issuers: [{url: 'https://id.example.com?a=b', tenant: t}]", "cannot have a query"},
		{oneTenant + "issuers: [{url: https://id.example.com, tenant: t}, {url: https://id.example.com/, tenant: t}]", "an earlier issuer"},
		{"issuers: [{url: https://id.example.com, mappings: [{claim: a, value: b}]}]", "in no tenant"},
		{"tenants: [{id: t}, {id: u}]\nagents: [{id: a, tenant: u}]\nissuers: [{url: https://id.example.com, tenant: t, agent: a}]", `belongs to tenant "u"`},
		{"operators: [{id: o}]", "role: is required"},
		{oneIssuer + "operators: [{id: o, role: admin, issuer: https://id.example.com}]", "both issuer and value"},
		{oneIssuer + "operators: [{id: o, role: admin, issuer: https://id.example.com/, claim: a, value: b}]", `did you mean "https://id.example.com"?`},
		{oneIssuer + "operators: [{id: o, role: admin, issuer: https://id.example.com, claim: email, value: '*@example.com'}]", "no wildcards"},
		{"rules: [{id: r, cedar: 'forbid ('}]", "rules[r].cedar: "},
		{oneServer + forbid(`resource == Tool::"a__dorp"`), `did you mean "a__drop"?`},
		{server("allow_tools: [x.y]") + forbid(`resource == Tool::"a__x.y"`), "by its public name"},
		{steps("{id: s, tool: a__get}") + forbid(`resource == Tool::"mcpgate__w"`), "only the tools of servers"},
		{oneServer + forbid(`resource == Prompt::"a__get"`), "allow_prompts"},
		{oneServer + forbid(`resource in Server::"b"`), `there is no server "b"`},
		{forbid(`principal in Tenant::"t"`), `there is no tenant "t"`},
		{forbid(`principal == Agent::"ci"`), `there is no agent "ci"`},

		{"skills: [{id: s, tools: mcpgate__w}]", `skill "s" names "mcpgate__w", but there is no workflow "w"`},
		{oneServer + "skills: [{id: s, overrides: {a__get: {require_approval: true}}}]", "not among its tools"},
		{skill("overrides: {a__put: {effect: read}}"), "can only tighten"},
		{skill("overrides: {a__drop: {effect: write}}"), "can only tighten"},
		{skill("overrides: {a__get: {timeout: 1m}}"), "longer than the tool's own 45s"},
		{skill("overrides: {a__drop: {rate_limit: {calls: 6}}}"), "more than the tool's own 5 calls in 1m"},
		{skill("prompts: [{name: p, arguments: [{name: topic}], template: 'On {{ topik }}'}]"), `did you mean "topic"?`},
		{skill("prompts: [{name: p, template: 'On {{a b}}'}]"), "a placeholder is"},
		{skill("prompts: [{name: p, template: a}, {name: p, template: b}]"), "an earlier prompt"},
		{oneServer + "skills: [{id: a_, prompts: [{name: b, template: x}]}, {id: a, prompts: [{name: _b, template: x}]}]", "an earlier prompt"},
		{oneServer + "workflows: [{id: approval_status, steps: [{id: s, tool: a__get}]}]", "its own tool"},
		{steps(""), "steps: is required"},
		{steps(strings.Join(many, ",")), "the most is 20"},
		{steps("{id: s, tool: mcpgate__w}"), "cannot call a workflow"},
		{steps("{id: s, tool: a__get}, {id: s, tool: a__get}"), "an earlier entry"},
		{steps("{id: s, tool: a__get, arguments: [1]}"), "keys with values"},
		{steps("{id: s, tool: a__get, arguments: {n: 0x10}}"), "plain decimal"},
		{steps("{id: s, tool: a__get, arguments: {n: 1, n: 2}}"), "given twice"},
		{steps("{id: s, tool: a__get, arguments: {a: [{b: '{{steps.s.c}}'}]}}"), `no earlier step has the id "s"`},
		{steps("{id: s, tool: a__get, arguments: {a: '{{env.HOME}}'}}"), "write {{input.name}}"},
		{input("{type: array}", "{}"), "type: object"},
		{input("{type: object, properties: {a: {type: int}}}", "{}"), "workflows[w].input_schema: "},
		{input("{type: object, properties: {title: {}}}", "{a: '{{input.titel}}'}"), `did you mean "title"?`},

		{"sources: [{id: s, type: cloud-map, namespace: n}]", "needs namespace and service"},
		{"sources: [{id: s, type: dns-srv}]", "needs the record's name"},
		{"sources: [{id: s, type: dns-srv, name: a.example, scheme: http}]", "network: private"},
		{"sources: [{id: s, type: dns-srv, name: a.example, path: '/a?b'}]", "no query"},
	} {
		if got := problemsOf(t, c[0], config.Environment{}); len(got) != 1 || got[0].Line == 0 || !strings.Contains(got.Error(), c[1]) {
			t.Errorf("%s\n got %v\nwant %s", c[0], got, c[1])
		}
	}
}

func TestCredentialsAreRefusedAndNeverEchoed(t *testing.T) {
	token := "ghp_" + strings.Repeat("a1B2", 9)
	for secret, files := range map[string][]string{
		"hunter2": {
			server("headers: {Authorization: Bearer %s}"),
			server("headers: {X-Api-Key: %s}"),
			server("headers: {Ocp-Apim-Subscription-Key: %s%[1]s%[1]s}"),
			server("headers: {'Authorization Bearer %s'}"),
			server("headers: ['Authorization: %s']"),
			server("headers: {Authorization: '${%s!}'}"),
			server("headers: {Authorization: *%s}"),
			server("'Authorization:Bearer %s'"),
			server("auth: {type: client-credentials, client_id: a, client_secret: %s}"),
			server("timeout: %s"),
			serverAt("https://user:%s@example.com/"),
			serverAt("https://user:%s@example.com:port/"),
			"servers: [{id: a, allow_query: true, url: 'https://example.com/?api_key=%s'}]",
			oneTenant + "agents: [{id: a, tenant: t, key: %s}]",
			oneTenant + "issuers: [{url: https://id.example.com, tenant: t, client_id: a, client_secret: %s}]",
			"operators: [{id: a, role: admin, key: %s}]",
			"settings: {approvals: {webhook: {url: https://example.com, secret: %s}}}",
			`{"servers": [{"headers": {"Authorization": %s}}]}`,
		},
		token: {
			server("headers: {X-Anything: %s}"),
			server("headers: {Authorization: '%s ${A}'}"),
			server("headers: {%s: }"),
			server("%s: a"),
			serverAt("https://example.com/%s/mcp"),
			"agents: [{id: a, tenant: %s}]",
			"tenants: [{id: a, target_scope: 'https://%s@example.com'}]",
		},
	} {
		for _, file := range files {
			if got := problemsOf(t, fmt.Sprintf(file, secret), config.Environment{}); strings.Contains(got.Error(), secret) {
				t.Errorf("echoed: %v", got)
			}
		}
	}
}

func TestEnvironment(t *testing.T) {
	var asked []string
	env := config.Environment{AWS: true, MaxTimeout: 29 * time.Second, MaxResponseBytes: 1000, Resolvable: func(r config.Reference) error {
		asked = append(asked, r.String())
		return errors.New("not set")
	}}
	doc := mustParse(t, oneTenant+"agents: [{id: ci, tenant: t, key: '${KEY}'}]\n"+
		server("timeout: 30s, max_response_bytes: 1001, headers: {A: '${TOKEN}', B: '${secret:b1}', C: '${secret:b1}'}"))
	before := doc.Clone()
	assert.Equal(t, config.Validate(doc, env).Error(), "servers[a].headers.A: ${TOKEN} cannot be resolved on AWS, where the gateway does not have your environment; store it with `mcpgate secrets set TOKEN`, and write ${secret:TOKEN}"+`
servers[a].headers.B: ${secret:b1}: not set
servers[a].headers.C: ${secret:b1}: not set
servers[a].timeout: 30s is longer than the 29s that the front door allows; lower it, or deploy with a front door and function timeout that allow longer calls
servers[a].max_response_bytes: is more than the 1000 bytes that the front door can return; lower it`)
	assert.Equal(t, asked, []string{"${secret:b1}"})
	assert.Equal(t, doc, before)
	if err := config.Validate(mustParse(t, oneServer), env); err != nil {
		t.Errorf("a default timeout is not the author's fault: %v", err)
	}
}

func TestValidateChecksWhatParseWouldHaveCaught(t *testing.T) {
	doc := &config.Document{Servers: []config.Server{{ID: "a", URL: "https://example.com", Network: "PRIVATE", Timeout: -1}}}
	assert.Equal(t, config.Validate(doc, config.Environment{}).Error(), `servers[a].network: must be one of public, private; did you mean "private"?
servers[a].timeout: must be more than zero`)
}
