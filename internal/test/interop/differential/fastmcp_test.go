//go:build interop

package differential_test

import (
	"testing"

	"mcpgate/internal/test/interop"
)

func startFastMCP(t *testing.T) string {
	address := interop.FreeAddress(t)
	cmd := interop.Command(t, "python", interop.Script(t, "fastmcp_server.py"), address.Port)
	cmd.Env = append(cmd.Env, "FASTMCP_CHECK_FOR_UPDATES=off", "FASTMCP_TELEMETRY_MODE=off", "FASTMCP_ENABLE_RICH_LOGGING=false")
	interop.Start(t, cmd).AwaitPort(address)
	return address.URL()
}

const (
	twoSoups = `{"action":"accept","content":{"dish":"soup","portions":2}}`
	decline  = `{"action":"decline"}`
)

// FastMCP speaks both eras, and can do different things in each.
func fastMCPSteps(client sdk) steps {
	common := steps{
		{request("connect", "", client.revision, "kitchen", "Ask before you cook.")},
		{request("tools/list", "", "Says it back.", "outputSchema")},
		{call("echo", `{"text":"héllo, 世界"}`, `"text":"héllo, 世界"`)},
		{call("order", `{"dish":"soup","portions":2}`, `"structuredContent":{"dish":"soup","portions":2}`)},
		{call("order", `{"dish":"soup"}`, `"isError":true`, "portions")},
		{call("missing", `{}`, "Unknown tool")},
		{call("burn", `{}`, `"isError":true`, "the toast is burnt")},
		{request("resources/read", "menu://monday", "soup on monday")},
		{request("resources/read", "menu://sunday", `"code":4711`, `"data":{"open":"monday"}`)},
		{request("prompts/get", "recipe", "How is soup made?").with(`{"dish":"soup"}`)},
		{call("count", `{}`, "egg 1", "egg 2", "egg 3", "counted")},
		{call("chatter", `{}`, `"logs":[{"data":{"extra":{"pot":2},"msg":"stirring"}`, "boiling over")},
		{call("photo", `{}`, "image/png", "2666668 characters")},
		{
			call("meet", `{"guest":"Ada"}`, "Ada waits", "Ada sits", "welcome, Ada"),
			call("meet", `{"guest":"Bo"}`, "Bo waits", "Bo sits", "welcome, Bo").by(second),
		},
		{call("bake", `{"dish":"pie"}`, `"portions":8`).by(bare)},
	}
	if client.revision == legacy {
		return append(common, steps{
			{call("remember", `{"dish":"soup"}`, "noted"), call("remember", `{"dish":"pie"}`, "noted").by(second)},
			{call("recall", `{}`, "you had soup"), call("recall", `{}`, "you had pie").by(second)},
			{
				call("elicit", `{}`, "What will it be?", "2 of soup").answering(twoSoups),
				call("elicit", `{}`, "What will it be?", "no order: decline").answering(decline).by(second),
			},
			{call("elicit", `{}`, `"isError":true`).by(bare).explained("did not declare elicitation")},
			{call("sample", `{}`, "Name a dish.", "sampled by first")},
			{call("roots", `{}`, "file:///roots/first"), call("roots", `{}`, "file:///roots/second").by(second)},
			{call("rounds", `{}`, "2026-07-28").answering(twoSoups).explained("InputRequiredResult", "`revision: 2026-07-28`")},
			{call("roast", `{"dish":"leek"}`, `"error":`, "task").through("roast leek")},
		}...)
	}
	return append(common, steps{
		{call("recall", `{}`, "you had None")},
		{call("roast", `{"dish":"leek"}`, `"code":-32021`).by(bare)},
		{call("elicit", `{}`, "unavailable on 2026-07-28").answering(twoSoups).explained("unavailable on 2026-07-28", "revision")},
		{
			call("rounds", `{}`, "What will it be?", "soup", "sampled by first", "file:///roots/first").answering(twoSoups),
			call("rounds", `{}`, "What will it be?", "decline", "sampled by second", "file:///roots/second").answering(decline).by(second),
		},
		{
			call("bake", `{"dish":"pie"}`, `"statuses":["completed"]`, `"structuredContent":{"dish":"pie","portions":8}`).asTask(),
			call("roast", `{"dish":"leek"}`, `"statuses":["completed"]`, "roast leek").asTask().by(second),
		},
		{call("roast", `{"dish":"ice"}`, `"statuses":["completed"]`, `"isError":true`, "the ice has melted").asTask()},
		{call("cater", `{}`, `"statuses":["input_required","completed"]`, "What will it be?", "soup").answering(twoSoups).asTask()},
		{call("ferment", `{}`, `"statuses":["cancelled"]`).cancelled()},
	}...)
}

// What FastMCP does only in 2026-07-28, an older client gets only through an entry with that revision.
func modernFastMCPSteps(sdk) steps {
	return steps{
		{
			call("rounds", `{}`, "2026-07-28").answering(twoSoups).through("What will it be?", "soup", "sampled by first", "file:///roots/first"),
			call("rounds", `{}`, "2026-07-28").answering(decline).through("decline", "sampled by second", "file:///roots/second").by(second),
		},
		{call("roast", `{"dish":"leek"}`, `"code":-32021`).through("roast leek")},
	}
}
