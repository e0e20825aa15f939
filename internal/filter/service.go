package filter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
)

// A service is an operator's own, which is sent a message's texts and names the values in them. It can
// only have those taken out, so it can put nothing in. docs/filters.md has the contract.
type service struct {
	config.Filter
	Network
}

// A Subject tells a service whose message it is sent.
type Subject struct {
	In     string `json:"in"` // result or arguments
	Call   string `json:"call"`
	Tenant string `json:"tenant"`
	Agent  string `json:"agent,omitzero"`
	Server string `json:"server"`
	Tool   string `json:"tool,omitzero"`
}

type request struct {
	Filter string `json:"filter"`
	Subject
	Texts []string `json:"texts"`
}

type verdict struct {
	Findings *[]struct {
		Text  *int   `json:"text"`
		Value string `json:"value"`
		Kind  string `json:"kind"`
	} `json:"findings"`
	Block bool `json:"block"`
}

// The bounds of a verdict.
const (
	maxVerdict = 1 << 20
	maxKinds   = 16
	maxKind    = 32
)

func (f *filter) redactByService(ctx context.Context, message jsontext.Value, shape *Shape, about Subject) *redaction {
	r := &redaction{input: string(message)}
	var texts []string
	hitsIn := map[string][]hit{}
	for field := range fields(r.input, shape) {
		text, _ := field.text(r.input)
		if _, seen := hitsIn[text]; !seen && text != "" {
			texts, hitsIn[text] = append(texts, text), nil
		}
	}
	if texts == nil {
		return r
	}
	ctx, cancel := context.WithTimeout(ctx, f.service.Wait())
	defer cancel()
	v, err := f.service.ask(ctx, request{f.id, about, texts})
	if err == nil {
		err = f.findValues(ctx, v, texts, hitsIn)
	}
	if err != nil {
		r.err = &Error{f.id, err}
		return r
	}
	for field := range fields(r.input, shape) {
		text, _ := field.text(r.input)
		if hits := hitsIn[text]; hits != nil && !r.redact(field, text, slices.Clone(hits)) {
			break
		}
	}
	if v.Block {
		r.blockedBy = f
	}
	return r
}

// ask returns no error that quotes the reply, which may repeat what it was sent.
func (s *service) ask(ctx context.Context, r request) (v verdict, err error) {
	address, err := s.Expand(ctx, s.URL)
	if err != nil {
		return v, err
	}
	secret, err := s.Expand(ctx, s.Secret)
	if err != nil {
		return v, err
	}
	client := *s.Client(s.Filter.Network.Private())
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := egress.PostSigned(ctx, &client, address, secret, s.Now, wire.MustMarshal(r))
	if err != nil {
		return v, fmt.Errorf("its service did not answer: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return v, fmt.Errorf("its service answered with status %d", response.StatusCode)
	}
	switch body, err := io.ReadAll(io.LimitReader(response.Body, maxVerdict+1)); {
	case err != nil:
		return v, fmt.Errorf("its service's reply broke off: %w", err)
	case len(body) > maxVerdict:
		return v, fmt.Errorf("its service's reply is over %d bytes", maxVerdict)
	case json.Unmarshal(body, &v) != nil || v.Findings == nil:
		return v, errors.New(`its service's reply is not JSON of the form {"findings": [{"text": 0, "value": "…"}]}`)
	case json.Unmarshal(body, new(verdict), json.RejectUnknownMembers(true)) != nil: // It may be a mistyped block.
		return v, errors.New("its service's reply has a member other than findings and block, or than text, value and kind")
	}
	return v, nil
}

// findValues adds a hit for each place at which a text has a value that the verdict names in it.
func (f *filter) findValues(ctx context.Context, v verdict, texts []string, hitsIn map[string][]hit) error {
	type named struct {
		text  int
		value string
	}
	sources, seen, total := map[string]*source{}, map[named]bool{}, 0
	for i, finding := range *v.Findings {
		if finding.Text == nil || *finding.Text < 0 || *finding.Text >= len(texts) || finding.Value == "" || !strings.Contains(texts[*finding.Text], finding.Value) {
			return fmt.Errorf("finding %d of its service's reply names no text that holds its value", i)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		kind := finding.Kind
		if !isKind(kind, finding.Value) || sources[kind] == nil && len(sources) >= maxKinds {
			kind = "other"
		}
		if sources[kind] == nil {
			sources[kind] = &source{f, finder{kind: kind}}
		}
		key, text := named{*finding.Text, finding.Value}, texts[*finding.Text]
		for at := 0; !seen[key]; at++ {
			next := strings.Index(text[at:], key.value)
			if seen[key] = next < 0; next < 0 {
				break
			}
			if at, total = at+next, total+1; total > maxHits {
				return ErrTooMany
			}
			hitsIn[text] = append(hitsIn[text], hit{at, at + len(key.value), sources[kind]})
		}
	}
	return nil
}

// isKind reports whether a service's word for a value may be recorded.
func isKind(kind, value string) bool {
	return kind != "" && len(kind) <= maxKind && !strings.Contains(kind, value) &&
		!strings.ContainsFunc(kind, func(r rune) bool { return r >= 0x80 || !isLetter(byte(r)) && r != '_' && r != '-' })
}
