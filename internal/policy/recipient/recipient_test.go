package recipient_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/recipient"
	"mcpgate/internal/test/assert"
)

// tool takes arguments as name, name! for a required one, and either with =schema.
func tool(name string, arguments ...string) recipient.Tool {
	var properties, required []string
	for _, argument := range arguments {
		key, schema, ok := strings.Cut(argument, "=")
		if !ok {
			schema = `{"type":"string"}`
		}
		key, isRequired := strings.CutSuffix(key, "!")
		if properties = append(properties, fmt.Sprintf("%q:%s", key, schema)); isRequired {
			required = append(required, fmt.Sprintf("%q", key))
		}
	}
	const defs = `{"person":{"type":"object","properties":{"name":{"type":"string"},"email":{"type":"string"}},"required":["email"]},
		"loop":{"type":"object","properties":{"next":{"$ref":"#/$defs/loop"}}}}`
	return recipient.Read(assert.Must(wire.ParseObject(fmt.Appendf(nil, `{"name":%q,"inputSchema":{"type":"object","$defs":%s,"properties":{%s},"required":[%s]}}`,
		name, defs, strings.Join(properties, ","), strings.Join(required, ",")))))
}

const people = `={"type":"array","items":{"$ref":"#/$defs/person"}}`

func TestDestinationsAreProposedOnlyWhereTheyAreWhole(t *testing.T) {
	for i, c := range []struct {
		tool recipient.Tool
		want string
	}{
		{tool("send_email", "to!", "cc", "bcc", "from", "replyTo", "subject", "body"), "to cc bcc replyTo"},
		{tool("sendMail", "toRecipients!"+people, `copy={"anyOf":[{"type":"string","format":"email"},{"type":"null"}]}`), "toRecipients.email copy"},
		{tool("send_money", "recipient_iban!", `amount={"type":"number"}`), "recipient_iban"},
		{tool("send_message", `channel_id!={"type":"integer"}`, "text", "image_url"), "channel_id image_url"},
		{tool("send_email", "to!", `also={"type":"string","description":"More recipients"}`), "to also"},
		{tool("send_email", "to!", "blind_copy", "others"), "to blind_copy others"},
		{tool("forward_email", "id!", "to!"), "to"},
		{tool("fetch", "url!"), "url"},
		{tool("get_page", `where!={"type":"string","format":"uri"}`), "where"},

		{tool("forward_email", "id!", "to"), ""},
		{tool("send_email", `to!={"type":["string","null"]}`), ""},
		{tool("pay_invoice", "account_id!", "invoice!"), ""},
		{tool("send_mail", "user_email!", "to"), ""},
		{tool("reply_to_email", "to!"), ""},
		{tool("add_comment", "user!"), ""},
		{tool("post_message", "channel!"), ""},
		{tool("publish_page", "url!"), ""},
		{tool("update_event", "attendees!"), ""},
		{tool("send_calendar_event_update", "attendees!"), ""},
		{tool("send_draft", "to!"), ""},
		{tool("send_email", "to!", "threadId"), ""},
		{tool("send_email", "to!", `reply_all={"type":"boolean"}`), ""},
		{tool("send_command", "host!", "user!"), ""},
		{tool("fetch", "url!", "script"), ""},
		{tool("fetch", "url!", `method={"enum":["GET","POST"]}`), "url"},
		{tool("fetch_and_post", "url!"), ""},
		{tool("get_and_publish", "url!"), ""},
		{tool("get_post", "url!"), "url"},
		{tool("send_email", "to!", `headers={"type":"object"}`), ""},
		{tool("send_email", "to!", "raw"), ""},
		{tool("send_email", "to!", `more={"$ref":"#/$defs/loop"}`), ""},
		{tool("send_email", "to!", `more={"$ref":"https://example.com/more"}`), ""},
		{tool("send_email", "to!", "x\u202e cc"), ""},
		{tool("share_file", "email!", `visibility={"enum":["private","public"]}`), ""},
		{tool("share_file", "email!", `anyone_with_link={"type":"boolean"}`), ""},
		{tool("create_bookmark", "url!"), ""},
		{tool("save_note", "text!"), ""},
		{tool("search_mail", "to!", "from"), ""},
		{tool("get_page", "url"), ""},
	} {
		paths, _ := c.tool.Propose(false)
		assert.Equal(t, strings.Join(paths, " "), c.want, fmt.Sprint("case ", i))
	}
	paths, _ := tool("get_page", "url").Propose(true) // On a declared read they only hold more.
	assert.Strings(t, paths, "url")
}

func TestWarnings(t *testing.T) {
	for i, c := range []struct {
		tool     recipient.Tool
		declared []string
		want     string
	}{
		{tool("reply", "to!"), []string{"to"}, `no argument names (its name has "reply")`},
		{tool("run", "command!"), []string{}, "takes a command"},
		{tool("forward", "to"), []string{"to"}, "are optional"},
		{tool("send", "to!", "cc", "bcc"), []string{"to", "cc"}, `leaves out "bcc"`},
		{tool("send", "to!"), []string{}, `leaves out "to"`},
		{tool("reply", "to"), nil, ""},
		{tool("send", "to!"+people, "body"), []string{"to.email"}, ""},
		{tool("save_draft", "to"), []string{}, ""},
		{tool("update_note", "text"), []string{}, ""},
	} {
		warnings := c.tool.Warnings(c.declared, false)
		assert.Equal(t, len(warnings), min(1, len(c.want)), fmt.Sprint("case ", i, warnings))
		assert.Contains(t, strings.Join(warnings, ""), c.want)
	}
	assert.Strings(t, tool("get_comments", "url", "user").Warnings([]string{"url"}, true))
}
