//go:build interop

package differential_test

const (
	research = "simulate-research-query"
	signIn   = `{"url":"https://example.com/sign-in","elicitationId":"e1"`
)

// server-everything speaks only the older revisions, and offers its asking tools only to a client that can answer.
func everythingSteps(client sdk) steps {
	common := steps{
		{request("connect", "", legacy, "mcp-servers/everything")},
		{request("tools/list", "", "trigger-elicitation-request", `"taskSupport":"required"`)},
		{request("tools/list", "", "get-sum").by(bare)},
		{call("get-sum", `{"a":2,"b":40.5}`, "42.5")},
		{call("get-sum", `{"a":2,"b":"many"}`, `"isError":true`, "expected number")},
		{call("get-structured-content", `{"location":"Chicago"}`, `"structuredContent":{"conditions"`)},
		{call("get-annotated-message", `{"messageType":"error","includeImage":true}`, `"audience":["user","assistant"]`)},
		{call("get-tiny-image", `{}`, "image/png", "iVBORw0KGgo")},
		{call("get-resource-links", `{"count":2}`, "resource_link", "demo://resource/dynamic/text/2")},
		{request("resources/read", "demo://resource/dynamic/text/2", "Resource 2")},
		{call("get-resource-reference", `{"resourceType":"Text","resourceId":3}`, `"type":"resource"`, "Resource 3")},
		{
			call("trigger-long-running-operation", `{"duration":0.2,"steps":2}`, `"progress":1,"total":2`, "Steps: 2"),
			call("trigger-long-running-operation", `{"duration":0.3,"steps":3}`, `"progress":2,"total":3`, "Steps: 3").by(second),
		},
		{
			call("trigger-elicitation-request", `{}`, "requestedSchema", "Name: Ada").answering(`{"action":"accept","content":{"name":"Ada"}}`),
			call("trigger-elicitation-request", `{}`, "requestedSchema", "declined").answering(decline).by(second),
		},
		{call("trigger-url-elicitation", signIn+`}`, `"mode":"url"`, "completed the URL elicitation").answering(`{"action":"accept"}`)},
		{call("trigger-url-elicitation", signIn+`,"errorPath":true}`, `"code":-32042`).asking()},
		{call("trigger-sampling-request", `{"prompt":"Name a dish."}`, "Name a dish.", "sampled by first").asking()},
		{call("get-roots-list", `{}`, "file:///roots/first").asking(), call("get-roots-list", `{}`, "file:///roots/second").asking().by(second)},
	}
	if client != typeScript1 {
		return append(common, []step{call(research, `{"topic":"soup"}`, "task").through("Research Report: soup")})
	}
	return append(common, steps{
		{
			call(research, `{"topic":"soup"}`, `"statuses":["completed"]`, "Research Report: soup").asTask(),
			call(research, `{"topic":"python","ambiguous":true}`, `"statuses":["input_required"]`, "Research Report: python (snake)").
				answering(`{"action":"accept","content":{"interpretation":"snake"}}`).asTask().by(second),
		},
		{call(research, `{"topic":"pie"}`, `"statuses":["cancelled"]`).cancelled()},
		{request("tasks/list", "", `"status":"completed"`, `"status":"cancelled"`)},
	}...)
}
