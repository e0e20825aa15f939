package slacktest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Message is a post as people see it.
type Message struct {
	Shown   string
	Buttons []Button
	// Links and Mentions are those that Slack would make, and Unfurled the links that it would fetch.
	Links, Mentions, Unfurled []string

	blocks              json.RawMessage
	index               int
	replaces, inChannel bool
}

// A Button is one of a message's.
type Button struct{ Label, ActionID, Value string }

// Button returns the button with that label, or the zero one.
func (m Message) Button(label string) Button {
	if i := slices.IndexFunc(m.Buttons, func(b Button) bool { return b.Label == label }); i >= 0 {
		return m.Buttons[i]
	}
	return Button{}
}

type element struct {
	Type     string
	Text     json.RawMessage
	URL      string
	Value    string
	ActionID string `json:"action_id"`
	Elements []element
}

func render(body []byte) (m Message, _ error) {
	var post struct {
		Text, Parse     string
		Blocks          json.RawMessage
		UnfurlLinks     *bool  `json:"unfurl_links"`
		UnfurlMedia     *bool  `json:"unfurl_media"`
		ReplaceOriginal *bool  `json:"replace_original"`
		ResponseType    string `json:"response_type"`
	}
	var blocks []element
	if err := json.Unmarshal(body, &post); err != nil {
		return m, err
	}
	if post.Blocks == nil {
		m.Shown = strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">").Replace(post.Text)
	} else if err := json.Unmarshal(post.Blocks, &blocks); err != nil {
		return m, err
	}
	if post.Text == "" || len(blocks) > 50 {
		return m, errors.New("a message has text, and at most 50 blocks")
	}
	m.parse(post.Text, post.Parse != "none")
	if err := m.add("message", blocks); err != nil {
		return m, err
	}
	isOn := func(option *bool) bool { return option == nil || *option }
	if isOn(post.UnfurlLinks) || isOn(post.UnfurlMedia) {
		m.Unfurled = m.Links
	}
	m.blocks, m.replaces, m.inChannel = post.Blocks, isOn(post.ReplaceOriginal), post.ResponseType == "in_channel"
	return m, nil
}

var (
	control  = regexp.MustCompile(`<([^<>|]+)(\|[^<>]*)?>`)
	bareLink = regexp.MustCompile(`https?://\S+|\b[\w-]+\.(com|org|net|io|test|example)\b`)
)

// parse finds the links and mentions in mrkdwn. A code span does not keep an address from being linked.
func (m *Message) parse(text string, automatic bool) {
	for _, found := range control.FindAllStringSubmatch(text, -1) {
		if strings.ContainsAny(found[1][:1], "!@#") {
			m.Mentions = append(m.Mentions, found[1])
		} else {
			m.Links = append(m.Links, found[1])
		}
	}
	if automatic {
		m.Links = append(m.Links, bareLink.FindAllString(control.ReplaceAllString(text, ""), -1)...)
	}
}

// within has the types that each may hold, of those that the stand-in knows.
var within = map[string][]string{
	"message":                {"rich_text", "actions"},
	"actions":                {"button"},
	"rich_text":              {"rich_text_section", "rich_text_preformatted"},
	"rich_text_section":      {"text", "link"},
	"rich_text_preformatted": {"text", "link"},
}

func (m *Message) add(parent string, elements []element) error {
	for _, e := range elements {
		var text string
		var err error
		switch {
		case !slices.Contains(within[parent], e.Type):
			err = fmt.Errorf("%s cannot hold %q", parent, e.Type)
		case e.Type == "button":
			var label struct{ Type, Text string }
			if json.Unmarshal(e.Text, &label) != nil || label.Type != "plain_text" || slices.ContainsFunc(m.Buttons, func(b Button) bool { return b.ActionID == e.ActionID }) {
				return errors.New("a button has a plain_text label and an action_id of its own")
			}
			m.Buttons = append(m.Buttons, Button{label.Text, e.ActionID, e.Value})
			err = cmp.Or(fits("a label", label.Text, 75), fits("an action_id", e.ActionID, 255), fits("a value", e.Value, 2000))
		case within[e.Type] == nil:
			err = json.Unmarshal(e.Text, &text)
			err = cmp.Or(err, fits("a text", text, 3000))
			if m.Shown += text; e.Type == "link" {
				m.Links = append(m.Links, e.URL)
			}
		case len(e.Elements) == 0 || e.Type == "actions" && len(e.Elements) > 25:
			err = fmt.Errorf("%s has %d elements", e.Type, len(e.Elements))
		default:
			err = m.add(e.Type, e.Elements)
			m.Shown += "\n"
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func fits(what, text string, limit int) error {
	if n := utf8.RuneCountInString(text); n == 0 || n > limit {
		return fmt.Errorf("%s has %d characters, and must have from 1 to %d", what, n, limit)
	}
	return nil
}
