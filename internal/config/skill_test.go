package config_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file"
	"mcpgate/internal/test/assert"
)

func TestWhatSkillsAndGrantsNameMustExist(t *testing.T) {
	const valid = `
servers: [{id: shop, url: "https://shop.example", allow_tools: [get, refund], allow_prompts: [apology], allow_resources: ["shop://orders/"]}]
tenants: [{id: acme, allow_workflows: [pay]}, {id: globex}]
agents: [{id: clerk, tenant: acme, skills: [s]}]
skills:
  - id: s
    tenants: [acme]
    servers: [shop]
    allow_prompts: [shop__apology]
    allow_resources: ["shop://"]
workflows: [{id: pay, tenants: [acme], steps: [{id: a, tool: shop__refund}]}]
`
	assert.OK(file.Parse("a.yaml", []byte(valid), config.Environment{}))(t)
	for want, change := range map[string][2]string{
		`write "pay"`:                    {"[pay]", "[mcpgate__pay]"},
		`no workflow "pya"`:              {"[pay]", "[pya]"},
		`workflow "pay" is not open to`:  {"pay, tenants: [acme]", "pay, tenants: [globex]"},
		`skill "s" is not open to`:       {"tenant: acme", "tenant: globex"},
		`skills[s].tenants: is empty`:    {"    tenants: [acme]", "    tenants:"},
		`no server "shoq"`:               {"servers: [shop]", "servers: [shoq]"},
		`did you mean "servers"`:         {"    servers:", "    allow_servers:"},
		`did you mean "shop__apology"`:   {"[shop__apology]", "[shop__apolog]"},
		`has anything under this prefix`: {`"shop://"]`, `"shop://users/"]`},
	} {
		_, err := file.Parse("a.yaml", []byte(strings.Replace(valid, change[0], change[1], 1)), config.Environment{})
		assert.Contains(t, fmt.Sprint(err), want)
	}
}
