package recipient_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/recipient"
	"mcpgate/internal/test/assert"
)

// tool takes a name with any description after a colon, and arguments as name, name! for a required one, and either with =schema.
func tool(name string, arguments ...string) recipient.Tool {
	name, about, _ := strings.Cut(name, ":")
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
	return recipient.Read(assert.Must(wire.ParseObject(fmt.Appendf(nil, `{"name":%q,"description":%q,"inputSchema":{"type":"object","$defs":%s,"properties":{%s},"required":[%s]}}`,
		name, about, defs, strings.Join(properties, ","), strings.Join(required, ",")))))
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
		{tool("forward_email", "messageId!", "to!", "note"), "to"},
		{tool("send_notification", "to!", "body", "copy", "watchers", "also_notify"), "to copy watchers also_notify"},
		{tool("share_file", "fileId!", "emailAddress!", `role={"enum":["reader","writer"]}`, `notify={"type":"boolean"}`), "emailAddress"},
		{tool("send_payment", "from_account!", "payee!", "amount", "currency", "date", "reference", "idempotency_key"), "payee"},
		{tool("send_sms", "to!", "body", "statusCallback"), "to statusCallback"},
		{tool("fetch", "url!", "proxy", `max_links={"type":"integer"}`), "url proxy"},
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
		{tool("send_invoice", "to!", `cc_customer={"type":"boolean"}`), ""},
		{tool("send_invoice", "to!", `notify_followers={"type":"boolean"}`), ""},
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
}

func TestWhatStandsInTheWayIsNamed(t *testing.T) {
	for i, c := range []struct {
		tool recipient.Tool
		want string
	}{
		{tool("send_invoice", "customer!", "reply_to!", "memo!"), `"customer" may say`},
		{tool("send_invoice", "reply_to!", "memo!"), "requires no argument"},
		{tool("invite_attendees", "eventId!", "attendees!", "note"), `"eventId" may say`},
		{tool("invite_to_document", "doc_id!", "email!"), `"doc_id" may say`},
		{tool("send_email", "to!", "message_id"), `"message_id" may say`},
		{tool("send_email", "to!", "attachments", "contacts_file", "destination_folder"), `"contacts_file, destination_folder" may say`},
		{tool("send_email", "to!", "id"), `"id" may say`},
		{tool("send_email", "to!", `ticket={"type":"integer"}`, "segment"), `"ticket, segment" may say`},
		{tool("send_email", "to!", "recipients_from"), `"recipients_from" may say`},
		{tool("send_email", "to!", `list={"properties":{"name":{"type":"string"}}}`), `"list.name" may say`},
		{tool("send_email", "to!", `tier={"anyOf":[{"enum":["gold"]},{"type":"string"}]}`), `"tier" may say`},
		{tool("send_email", "to!", `more={"properties":{"body":{"type":"string"}},"additionalProperties":true}`), `"more" may say`},
		{tool("send_email", "to!", "threadId"), `"threadId" may bring in others`},
		{tool("fetch", "url!", "through"), `"through" may say`}, // It is not a declared read.
	} {
		paths, why := c.tool.Propose(false)
		assert.Equal(t, len(paths), 0, fmt.Sprint("case ", i))
		assert.Contains(t, why, c.want)
	}
}

func TestADeclaredReadGetsWhateverMightBeADestination(t *testing.T) {
	for i, c := range []struct {
		tool recipient.Tool
		want string
	}{
		{tool("get_page", "url"), "url"},
		{tool("fetch_via", "url!", "proxy", "mirror", "callback", "dns_server", "selector", `headers={"type":"object"}`), "url proxy mirror callback dns_server"},
		{tool("fetch", "url!", `proxy={"properties":{"at":{"type":"string"}}}`), "url proxy.at"},
		{tool("read_pages:Reads each of these web page URLs", `pages!={"type":"array","items":{"type":"string"}}`), "pages"},
		{tool("get_feed:Fetch the RSS feed at this URL", "feed", "format", "proxy"), "feed proxy"},
		{tool("load", `source!={"type":"string","description":"A path or a URL"}`), "source"},

		{tool("search:Finds web pages", "query!"), ""},
		{tool("get_repo:Gets a repository. Returns its URL.", "owner!", "repo!"), ""},
		{tool("locate:Get the download URL of a release", "release!"), ""},
		{tool("get_payroll", "employee!", "server"), ""},
	} {
		paths, _ := c.tool.Propose(true)
		assert.Equal(t, strings.Join(paths, " "), c.want, fmt.Sprint("case ", i))
		assert.Equal(t, c.tool.Reaches() != "", c.want != "", fmt.Sprint("case ", i))
	}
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
		{tool("forward", "to"), []string{"to"}, `a required one can be sent as "" or []`},
		{tool("send_invoice", "customer!", "reply_to!", "memo"), []string{"reply_to"}, `leaves out "customer"`},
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
