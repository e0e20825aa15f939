//go:build interop && clients

package clients_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// A turn is what a client has sent to its model, in any of the three APIs.
type turn struct {
	tools   []string // by the client's names for them
	results []string // of the calls so far, as JSON
}

// A move is a call of a tool, by the gateway's name for it, or else the last words.
type move struct{ tool, arguments, text string }

// scriptedModel serves the streaming APIs of Anthropic, OpenAI and Google, and returns its URL. play gets the results so far.
func scriptedModel(t *testing.T, play func(results []string) move) string {
	next := func(asked turn) move {
		if !slices.ContainsFunc(asked.tools, func(name string) bool { return strings.Contains(name, "mcpgate") }) {
			return move{text: "I have no tool of the gateway's."} // A client also asks for the likes of a title.
		}
		m := play(asked.results)
		if m.tool == "" {
			return m
		}
		at := slices.IndexFunc(asked.tools, func(name string) bool { return strings.HasSuffix(name, m.tool) })
		if at < 0 {
			t.Errorf("the client offers %q, and not %s", asked.tools, m.tool)
			return move{text: "A tool is missing."}
		}
		return move{tool: asked.tools[at], arguments: m.arguments}
	}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/messages", api(t, next, anthropicRequest.turn, anthropicReply))
	mux.Handle("POST /v1/responses", api(t, next, openAIRequest.turn, openAIReply))
	mux.Handle("POST /v1beta/models/", api(t, next, googleRequest.turn, googleReply))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// api serves one vendor's. reply gets an id for the call, and returns the data of each event.
func api[Request any](t *testing.T, next func(turn) move, read func(Request) turn, reply func(m move, id string) []string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		body, _ := io.ReadAll(r.Body)
		if err := json.Unmarshal(body, &request); err != nil {
			t.Errorf("%s: %v", r.URL, err)
		}
		asked := read(request)
		w.Header().Set("Content-Type", "text/event-stream")
		for _, data := range reply(next(asked), fmt.Sprint("call_", len(asked.results))) {
			var event struct{ Type string }
			if json.Unmarshal([]byte(data), &event) == nil && event.Type != "" {
				fmt.Fprintf(w, "event: %s\n", event.Type)
			}
			fmt.Fprintf(w, "data: %s\n\n", data)
		}
	}
}

type anthropicRequest struct {
	Tools    []struct{ Name string }
	Messages []struct{ Content json.RawMessage }
}

func (r anthropicRequest) turn() (t turn) {
	for _, tool := range r.Tools {
		t.tools = append(t.tools, tool.Name)
	}
	for _, message := range r.Messages {
		var blocks []struct {
			Type    string
			Content json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &blocks) // Plain text has none.
		for _, block := range blocks {
			if block.Type == "tool_result" {
				t.results = append(t.results, string(block.Content))
			}
		}
	}
	return t
}

func anthropicReply(m move, id string) []string {
	block, delta, reason := `{"type":"text","text":""}`, fmt.Sprintf(`{"type":"text_delta","text":%q}`, m.text), "end_turn"
	if m.tool != "" {
		block = fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q,"input":{}}`, id, m.tool)
		delta, reason = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, m.arguments), "tool_use"
	}
	return []string{
		`{"type":"message_start","message":{"id":"msg_` + id + `","type":"message","role":"assistant","model":"scripted","content":[],"usage":{"input_tokens":1,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + reason + `"},"usage":{"output_tokens":1}}`,
		`{"type":"message_stop"}`,
	}
}

type openAIRequest struct {
	Tools []struct {
		Name  string
		Tools []struct{ Name string } // of a namespace
	}
	Input []struct {
		Type   string
		Output json.RawMessage
	}
}

func (r openAIRequest) turn() (t turn) {
	for _, namespace := range r.Tools {
		for _, tool := range namespace.Tools {
			t.tools = append(t.tools, namespace.Name+"/"+tool.Name)
		}
	}
	for _, item := range r.Input {
		if item.Type == "function_call_output" {
			t.results = append(t.results, string(item.Output))
		}
	}
	return t
}

func openAIReply(m move, id string) []string {
	item := fmt.Sprintf(`{"type":"message","role":"assistant","content":[{"type":"output_text","text":%q}]}`, m.text)
	if namespace, name, ok := strings.Cut(m.tool, "/"); ok {
		item = fmt.Sprintf(`{"type":"function_call","call_id":%q,"namespace":%q,"name":%q,"arguments":%q}`, id, namespace, name, m.arguments)
	}
	return []string{
		`{"type":"response.created","response":{"id":"resp_` + id + `"}}`,
		`{"type":"response.output_item.done","item":` + item + `}`,
		`{"type":"response.completed","response":{"id":"resp_` + id + `"}}`,
	}
}

type googleRequest struct {
	Tools    []struct{ FunctionDeclarations []struct{ Name string } }
	Contents []struct {
		Parts []struct{ FunctionResponse json.RawMessage }
	}
}

func (r googleRequest) turn() (t turn) {
	for _, group := range r.Tools {
		for _, tool := range group.FunctionDeclarations {
			t.tools = append(t.tools, tool.Name)
		}
	}
	for _, content := range r.Contents {
		for _, part := range content.Parts {
			if part.FunctionResponse != nil {
				t.results = append(t.results, string(part.FunctionResponse))
			}
		}
	}
	return t
}

func googleReply(m move, _ string) []string {
	part := fmt.Sprintf(`{"text":%q}`, m.text)
	if m.tool != "" {
		part = fmt.Sprintf(`{"functionCall":{"name":%q,"args":%s}}`, m.tool, m.arguments)
	}
	return []string{`{"candidates":[{"content":{"role":"model","parts":[` + part + `]},"finishReason":"STOP"}]}`}
}
