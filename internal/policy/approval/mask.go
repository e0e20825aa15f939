package approval

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
)

// A Masker masks what one tenant's caller sent, for an operator to read.
type Masker struct {
	mark    func(hidden string) string
	markers map[string]bool // those that it has made
	// Err is set if the key of the digests could not be loaded. What was masked must then not be shown.
	Err error
}

// Masker returns one for use within ctx.
func (s *Store) Masker(ctx context.Context, tenant string) *Masker {
	var key []byte
	m := &Masker{markers: map[string]bool{}}
	m.mark = func(hidden string) string {
		if key == nil && m.Err == nil { // Most calls have nothing to mask, and need no key.
			key, m.Err = s.Box.Key(ctx, "approval marker")
		}
		// With the tenant in it, one tenant's calls cannot test guesses at another's values.
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(digest(tenant, hidden)))
		marker := fmt.Sprintf("[REDACTED %d bytes #%x]", len(hidden), mac.Sum(nil)[:6])
		m.markers[marker] = true
		return marker
	}
	return m
}

// JSON masks a value, which may be absent, but for the dotted paths in notSecret.
func (m *Masker) JSON(value jsontext.Value, notSecret ...string) jsontext.Value {
	if value == nil {
		return nil
	}
	return redact.MaskForApprover(value, notSecret, m.mark)
}

func (m *Masker) text(text string) string {
	masked, _ := wire.Unquote(m.JSON(wire.Quote(text)))
	return masked
}

const maxDestination = 256

// shownHold returns the call's Hold, if it has one, with its destinations masked.
func (c *boundCall) shownHold(mask func(string) string) *policy.Hold {
	if c.Hold == nil {
		return nil
	}
	shown := &policy.Hold{Reason: c.Hold.Reason, More: c.Hold.More}
	for _, destination := range c.Hold.Destinations {
		shown.Destinations = append(shown.Destinations, visible.Clip(mask(c.Secrets.Text(destination)), maxDestination))
	}
	return shown
}

// show fills in what the operator sees of the call. A resource's name is its URI, and so is masked as an argument is.
func (s *Store) show(ctx context.Context, c *boundCall, r *Request) error {
	m := s.Masker(ctx, c.Caller.Tenant)
	r.Arguments = m.JSON(c.Secrets.JSON(c.Arguments), c.NotSecret...)
	r.Name = m.text(c.Secrets.Text(c.Tool))
	r.Answers, r.Hold = m.JSON(c.Secrets.JSON(c.Answers)), c.shownHold(m.text)
	given, shown := string(c.Answers), string(r.Answers) // with those of the steps, which hold the caller's text too
	for i, step := range r.Steps {
		r.Steps[i].Arguments = m.JSON(c.Secrets.JSON(step.Arguments))
		given, shown = given+string(step.Arguments), shown+string(r.Steps[i].Arguments)
	}
	if m.Err != nil {
		return fmt.Errorf("mask an approval request: %w", m.Err)
	}
	m.markers[redact.Marker] = c.Secrets.Text(c.Tool) != c.Tool || !bytes.Equal(c.Secrets.JSON(c.Arguments), c.Arguments)
	r.Markers = markersIn(r.Name+string(r.Arguments)+shown, m.markers)
	r.Masked = c.maskedFields(r.Arguments)
	written := c.Tool + visible.JSON(string(c.Arguments)+given)
	if r.Filtered = c.Filtered; r.Filtered != nil {
		written = strings.ReplaceAll(written, redact.Marker, "")
	}
	r.Imitation = strings.Contains(strings.ToUpper(written), markerStart)
	return nil
}

const markerStart = "[REDACTED"

// markersIn lists, once each and in order, the genuine markers that text holds. It uses up genuine.
func markersIn(text string, genuine map[string]bool) (found []string) {
	for _, rest := range strings.Split(text, markerStart)[1:] {
		inner, _, _ := strings.Cut(rest, "]")
		if marker := markerStart + inner + "]"; genuine[marker] {
			found, genuine[marker] = append(found, marker), false
		}
	}
	return found
}

// maskedFields names the arguments that masking changed.
func (c *boundCall) maskedFields(masked jsontext.Value) (names []string) {
	if bytes.Equal(masked, c.Arguments) {
		return nil
	}
	before, _ := wire.ParseObject(c.Arguments)
	after, _ := wire.ParseObject(masked)
	for i, m := range after {
		if i >= len(before) || m.Name != before[i].Name || !bytes.Equal(m.Value, before[i].Value) {
			names = append(names, visible.Clip(m.Name, maxFieldName))
		}
	}
	return names
}

func (c *boundCall) maskText(text string, limit int) string {
	return visible.Clip(strings.ToValidUTF8(redact.MaskText(c.Secrets.Text(text)), ""), limit)
}

// announcement returns a request as events and webhooks carry it. They leave the gateway, so it is masked as a record is.
func (c *boundCall) announcement(r Request) *Request {
	r.Arguments, _ = redact.Mask(c.Secrets.JSON(c.Arguments), c.NotSecret...)
	r.Name, r.Masked, r.Markers, r.Earlier = c.maskText(c.Tool, maxToolName), c.maskedFields(r.Arguments), nil, nil
	r.Steps, r.Hold = execution.WithoutArguments(r.Steps), c.shownHold(redact.MaskText)
	r.Answers = nil // They are a model's words, of any length, and stay behind the console's sign-in.
	if c.OmitPayloads {
		return r.WithoutPayloads()
	}
	return &r
}
