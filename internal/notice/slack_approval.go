package notice

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/text/visible"
)

// The buttons' labels, which are their action ids too.
const (
	Approve = "Approve"
	Deny    = "Deny"
)

// A Button is what a button's value says.
type Button struct {
	Approval    string `json:"approval"`
	Tenant      string `json:"tenant"`
	Destination string `json:"destination"`
}

func (b Button) labelled(label, style string) Block {
	text := jsontext.Value(fmt.Sprintf(`{"type":"plain_text","text":%q}`, label))
	return Block{Type: "button", Text: text, Style: wire.Quote(style), ActionID: label, Value: string(wire.MustMarshal(b))}
}

// approvalMessage shows a request as it was announced. That is masked more than the stored one, which an approver may read.
func approvalMessage(view *config.View, destination string, announced approval.Request, stored *approval.Request) Message {
	announced.Earlier = stored.Earlier
	reason := whyNotHere(view, stored)
	if reason == "" && describeCall(&announced) != describeCall(stored) {
		reason = maskedReason
	}
	message := Message{Text: "A call waits for approval", Blocks: []Block{showCall(&announced, reason)}}
	if view.Settings.Slack.SigningSecret != "" {
		button := Button{stored.ID, stored.Tenant, destination}
		buttons := []Block{button.labelled(Deny, "danger")}
		if reason == "" {
			buttons = slices.Insert(buttons, 0, button.labelled(Approve, "primary"))
		}
		message.Blocks = append(message.Blocks, Block{Type: "actions", Elements: buttons})
	}
	return message
}

const maskedReason = "something in it is masked, or made to look so"

// whyNotHere says why a message cannot show all that approving a stored request would allow, or is "".
func whyNotHere(view *config.View, r *approval.Request) string {
	switch {
	case view.OmitsPayloads(r.Tenant):
		return "this tenant's arguments are not sent to Slack"
	case r.Answers != nil:
		return "what waits is a model's answer, which is not sent to Slack"
	case r.Workflow != "":
		return "it lets a workflow go on to steps that are not shown here"
	case len(r.Marks) > 0 || r.Hold != nil:
		return "the caller has read untrusted text, and may be obeying a stranger"
	case len(r.Masked) > 0 || len(r.Markers) > 0 || r.Imitation:
		return maskedReason
	case len(r.Arguments) > maxArguments || len(describeCall(r)) > maxText:
		return "its arguments are too long to show here"
	}
	return ""
}

func showCall(r *approval.Request, whyNotHere string) Block {
	var advice []Block
	if whyNotHere != "" {
		advice = append(advice, bold("This is not the whole request"), plain(": "+whyNotHere+". "))
	}
	if strings.HasPrefix(r.Link, "http") {
		advice = append(advice, Block{Type: "link", URL: r.Link, Text: wire.Quote("Review it in the console")}, plain(", or run "))
	} else {
		advice = append(advice, plain("To review it, run "))
	}
	advice = append(advice, plain("mcpgate approvals show "+r.ID))
	return richText(paragraph(bold("Approval needed")), preformatted(describeCall(r)), paragraph(advice...))
}

// describeCall has the arguments last, so that nothing in them can pass for another line.
func describeCall(r *approval.Request) string {
	var lines []string
	add := func(label, value string) {
		if value != "" {
			lines = append(lines, label+": "+inert(value))
		}
	}
	add("Call", r.Tool)
	add("Effect", string(r.Effect))
	add("Tenant", r.Tenant)
	add("Agent", r.Agent)
	if r.Subject != "" {
		add("Person", visible.Clip(r.Person, 200))
	} else { // The call was made with the agent's key, by whoever has that.
		add("Owner", visible.Clip(r.Person, 200))
	}
	add("Run", r.Run)
	add("Held by", heldBy(r))
	add("Workflow", r.Workflow)
	add("Step", r.Step)
	if r.Hold != nil && !r.PayloadsOmitted {
		for _, destination := range r.Hold.Destinations[:min(len(r.Hold.Destinations), 3)] {
			add("Not trusted", strconv.QuoteToASCII(destination))
		}
	}
	if r.Earlier != nil {
		add("Before", "the same call was "+r.Earlier.Verb()+" by "+r.Earlier.By)
	}
	add("Values taken out by filters", strings.Join(r.Filtered, ", "))
	arguments := r.Arguments.Clone()
	_ = arguments.Compact(jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true)) // If there are none, it stays empty.
	add("Arguments", cmp.Or(visible.JSON(string(arguments)), "not shown"))
	return strings.Join(lines, "\n")
}

func heldBy(r *approval.Request) string { return cmp.Or(strings.Join(r.HeldBy, ", "), r.Rule) }

// CheckShown returns why the blocks of the message that was clicked are no ground for approving a stored request, or "".
// Whoever has a webhook's URL can post any words above a button, so the words themselves are compared.
func CheckShown(view *config.View, stored *approval.Request, blocks []Block) string {
	if reason := whyNotHere(view, stored); reason != "" {
		return reason
	}
	blocks = withoutButtons(blocks)
	switch {
	case len(blocks) == 1 && wordsOf(blocks[0]) == wordsOf(showCall(stored, "")):
		return ""
	case len(blocks) == 1 && !strings.Contains(wordsOf(blocks[0]), "\nHeld by: "+inert(heldBy(stored))+"\n"):
		return "it is now held by " + heldBy(stored) + ", which this message does not say"
	}
	return "this message does not show exactly what would run"
}

func withoutButtons(blocks []Block) []Block {
	return slices.DeleteFunc(slices.Clone(blocks), func(b Block) bool { return b.Type == "actions" })
}

// entities are how Slack may hand three characters back. inert leaves none of its own in a text.
var entities = strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">")

func wordsOf(b Block) string {
	text, _ := wire.Unquote(b.Text)
	words := entities.Replace(text)
	for _, element := range b.Elements {
		words += wordsOf(element)
	}
	return words
}

// Outcome returns a clicked message, with a sentence in place of its buttons.
func Outcome(blocks []Block, sentence string) Message {
	return Message{Text: "A request was decided", Blocks: append(withoutButtons(blocks), richText(paragraph(bold(inert(sentence))))), ReplaceOriginal: new(true)}
}

// Refusal returns a message that only the person who clicked sees.
func Refusal(sentence string) Message {
	return Message{
		Text: "The click was refused", Blocks: []Block{richText(paragraph(plain(visible.ClipWithin(inert(sentence), maxText))))},
		ResponseType: "ephemeral", ReplaceOriginal: new(false),
	}
}
