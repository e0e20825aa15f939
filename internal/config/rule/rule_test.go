package rule

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func when(condition string) string {
	return "forbid (principal, action, resource) when { " + strings.ReplaceAll(condition, "$", "context.arguments") + " };"
}

func refund(arguments string) *Request {
	return &Request{
		Tenant: "acme", Agent: "ci", Person: "ada@example.com", Scopes: []string{"pay"},
		Action: ActionCall, Resource: Entity{TypeTool, "shop__refund"}, Server: "shop", Name: "refund", Effect: "write",
		Arguments: jsontext.Value(arguments),
	}
}

// outcome is "match", "pass", or the error's text.
func outcome(t *testing.T, text string, request *Request) string {
	t.Helper()
	rule, err := Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	matched, err := rule.Matches(request)
	if err != nil {
		return err.Error()
	}
	return map[bool]string{true: "match", false: "pass"}[matched]
}

func TestNumbersCompareExactly(t *testing.T) {
	for _, condition := range []string{`$.n > 500`, `500 < $.n`, `!($.n <= 500)`, `$.n.greaterThan(decimal("500.0"))`, `$.n > decimal("500.0")`} {
		for want, numbers := range map[string][]string{
			"match":           {"501", "500.5", "1e3", "5.001E+2", "500.00001", "500.00000000000000000000001", "9007199254740993", "1e300"},
			"pass":            {"500", "500.0", "5e2", "499.99999", "0.30000000000000004", "-0", "-1e300", "1e-300"},
			errNumber.Error(): {"1e999999999", "1e-999999999", "1e309", "1" + strings.Repeat("0", 500)},
		} {
			for _, n := range numbers {
				if got := outcome(t, when(condition), refund(`{"n":`+n+`}`)); got != want {
					t.Errorf("%s with %.30s: got %s, want %s", condition, n, got, want)
				}
			}
		}
	}
}

func TestConditions(t *testing.T) {
	for _, c := range []struct{ condition, arguments, want string }{
		{`$.n == 500`, `{"n":5.00e2}`, "match"},
		{`[1, 500].contains($.n)`, `{"n":500.0}`, "match"},
		{`$.ids.containsAny([7])`, `{"ids":[null,7.0]}`, "match"},
		{`$.price * $.count - 1 >= 499`, `{"price":0.1,"count":5000}`, "match"},
		{`$.a + $.b == decimal("0.3")`, `{"a":0.1,"b":0.2}`, "match"},
		{`-$.n > 5`, `{"n":-5.5}`, "match"},
		{`$.id != 9007199254740993`, `{"id":9007199254740993}`, "pass"},
		{`$.id != 9007199254740993`, `{"id":9007199254740992}`, "match"},
		// An upstream that reads floats would see 7 and 500.
		{`$.id == 7`, `{"id":7.00000000000000000001}`, "match"},
		{`$.n >= 500`, `{"n":499.99999999999999999999}`, "match"},

		{`$.n > 500`, `{"n":1,"other":1e999999,"Other":null}`, "pass"},
		{`$.n > 500`, `{}`, `argument "n" is absent`},
		{`$.n > 500`, ``, `argument "n" is absent`},
		{`$.n > 500`, `{"n":"900"}`, errType.Error()},
		{`$.n`, `{"n":1}`, errType.Error()},
		{`$ has n && $.n > 500`, `{"n":null}`, "pass"},
		{`$ has a.b && $.a.b like "prod*"`, `{"a":{"b":"production"}}`, "match"},
		{`$.a.b == 1`, `{}`, `argument "a" is absent`},
		{`$.a.b == 1`, `{"a":[1]}`, errType.Error()},
		{`$["dry-run"] == false`, `{"dry-run":false}`, "match"},
		{`resource.name == "other" && $.n > 500`, `{"N":"x"}`, "pass"},
		{`if $.live then $.n > 1 else false`, `{"live":false}`, "pass"},
		{`$.live || $.tags.isEmpty()`, `{"live":false,"tags":[]}`, "match"},
		{`$.items.contains({sku: "x", n: 1})`, `{"items":[{"sku":"x","n":1.0,"note":null}]}`, "match"},
		{`context has arguments && $.tags.containsAll(["a"])`, `{"tags":["a","b"]}`, "match"},
		{`ip($.host).isInRange(ip("10.0.0.0/8"))`, `{"host":"10.1.2.3"}`, "match"},
		{`ip($.host).isLoopback()`, `{"host":"hunter2"}`, errValue.Error()},
		{`datetime($.at) < datetime("2020-01-01") && duration($.for).toHours() > 1`, `{"at":"2019-05-05","for":"2h"}`, "match"},
	} {
		if got := outcome(t, when(c.condition), refund(c.arguments)); got != c.want {
			t.Errorf("%s with %s: got %s, want %s", c.condition, c.arguments, got, c.want)
		}
	}
}

func TestANameInAnotherCaseDoesNotSlipPast(t *testing.T) {
	for _, c := range []struct{ condition, arguments string }{
		{`$ has amount && $.amount > 500`, `{"Amount":900}`},
		{`$.amount > 500`, `{"amount":1,"AMOUNT":900}`},
		{`$.amount > 500`, `{"amount":900,"amount":1}`},
		{`$ has a.force`, `{"a":{"Force":true}}`},
		{`$.items.contains({sku: "x"})`, `{"items":[{"SKU":"x"}]}`},
		{`(if true then $.a else $.b) has force`, `{"a":{"Force":true}}`},
	} {
		if got := outcome(t, when(c.condition), refund(c.arguments)); !strings.Contains(got, "exactly that case") {
			t.Errorf("%s with %s: got %s", c.condition, c.arguments, got)
		}
	}
}

func TestModel(t *testing.T) {
	for text, want := range map[string]string{
		`forbid (principal == Agent::"ci", action == Action::"call", resource == Tool::"shop__refund");`: "match",
		`forbid (principal in Tenant::"acme", action in [Action::"call"], resource in Server::"shop");`:  "match",
		`forbid (principal is Agent, action, resource is Tool in Server::"shop");`:                       "match",
		`forbid (principal in Tenant::"other", action, resource);`:                                       "pass",
		`forbid (principal, action, resource is Prompt);`:                                                "pass",
		`forbid (principal, action, resource) unless { principal.scopes.contains("pay") };`:              "pass",
		when(`principal.person like "*@example.com" && principal.tenant == "acme"`):                      "match",
		when(`resource.effect == "write" && resource.server == "shop" && principal.subject == ""`):       "match",
		when(`false`) + when(`true`):   "match",
		when(`true`) + when(`$.n > 1`): `argument "n" is absent`,
	} {
		if got := outcome(t, text, refund(`{}`)); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestCheckNamesTheRemedy(t *testing.T) {
	for text, want := range map[string]string{
		``:                                      "holds no policy",
		`forbid (principal`:                     "parse",
		`permit (principal, action, resource);`: "allow_tools",
		`forbid (principal == User::"a", action, resource);`:       `Agent::"name"`,
		`forbid (principal == Tenant::"a", action, resource);`:     `principal in Tenant::"a"`,
		`forbid (principal in Server::"a", action, resource);`:     "it is in a Tenant",
		`forbid (principal, action == Action::"write", resource);`: "resource.effect",
		`forbid (principal, action in [Action::"x"], resource);`:   "no action",
		`forbid (principal, action, resource is Server);`:          "one of Tool",
		when(`[Team::"a"].contains(principal)`):                    "no entity type Team",
		when(`$.n > 500.5`):                                        `decimal("500.5")`,
		when(`$.n > "500"`):                                        "without quotes",
		when(`$.n > decimal("500")`):                               "decimal point",
		when(`ip($.a).isInRange(ip("10/8"))`):                      "ip",
		when(`context.amount > 1`):                                 "context.arguments.amount",
		when(`context has amount`):                                 "context.arguments.amount",
		when(`context == {}`):                                      "context.arguments",
		when(`principal.role == "a"`):                              "it has agent, tenant",
		when(`action.name == "a"`):                                 `Action::"call"`,
		when(`resource.effect == "delete"`):                        "read, write, destructive",
		when(`resource == "shop__refund"`):                         `Tool::"name"`,
		when(`principal.scopes == "pay"`):                          "a set never equals a string",
		when(`resource.name.contains("del")`):                      "like",
		when(`$.env in ["prod"]`):                                  "contains",
		when(`resource.hasTag("a")`):                               "tags",
		when(`resource.name`):                                      "true or false",
		when(`true`) + "\n" + when(`resource.x == 1`):              "line 2",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want it to say %s", text, err, want)
		}
	}
}

func TestEntities(t *testing.T) {
	rule, err := Parse(`forbid (principal in Tenant::"a", action, resource) when { resource in [Tool::"s__t", Server::"s", Tool::"s__t"] };`)
	if want := []Entity{{TypeTenant, "a"}, {TypeTool, "s__t"}, {TypeServer, "s"}}; err != nil || !slices.Equal(rule.Entities(), want) {
		t.Errorf("got %v, %v", rule, err)
	}
}

func TestUnknownArgumentsMatterOnlyWhereNeeded(t *testing.T) {
	request := refund(`{"n":900,"token":"?","auth":"?","list":["?"]}`)
	request.Unknown = func(v jsontext.Value) bool { return bytes.Contains(v, []byte("?")) }
	for text, want := range map[string]string{
		when(`$.n > 500`):                          "match",
		when(`$ has token`):                        "match",
		when(`$.n < 500 && $.token == "a"`):        "pass",
		when(`$.token == "a"`) + when(`$.n > 500`): "match",
		when(`$.token == "a"`):                     ErrUnknown.Error(),
		when(`$.auth has user`):                    ErrUnknown.Error(),
		when(`$.list.contains("a")`):               ErrUnknown.Error(),
	} {
		if got := outcome(t, text, request); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func FuzzNeverPanics(f *testing.F) {
	f.Add(when(`$.a.b * 2 > decimal("1.5") || $.c.contains({d: ip("::1")})`), `{"a":{"b":1e2},"c":[{"d":null}]}`)
	f.Add(when(`datetime($.a).offset(duration("1h")).toTime().toHours() < -$.b`), `{"a":"2020-01-01","b":1}`)
	f.Fuzz(func(t *testing.T, text, arguments string) {
		if rule, err := Parse(text); err == nil {
			if matched, err := rule.Matches(refund(arguments)); matched && err != nil || errors.Is(err, ErrUnknown) {
				t.Errorf("got %v, %v", matched, err)
			}
		}
	})
}
