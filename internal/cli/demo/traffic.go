package demo

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/release"
)

// An agent is the official client, with a key.
type agent struct{ session *mcp.ClientSession }

func connectAgent(ctx context.Context, endpoint, key string) (*agent, error) {
	bearer := &oauth2.Transport{Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: key})}
	transport := &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: &http.Client{Transport: bearer}, DisableStandaloneSSE: true}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "mcpgate-demo", Version: release.Version}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = session.Close() })
	return &agent{session}, nil
}

// call ignores the result: the demo wants only the audit record. Many are meant to fail.
func (a *agent) call(ctx context.Context, run, tool string, arguments any) {
	params := &mcp.CallToolParams{Name: tool, Arguments: arguments}
	if run != "" {
		params.Meta = mcp.Meta{"mcpgate/run": run}
	}
	_, _ = a.session.CallTool(ctx, params)
}

// try returns a call's outcome, and its request for approval if it made one.
func (a *agent) try(ctx context.Context, tool string, arguments any) (outcome, approval string, _ error) {
	result, err := a.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil || !result.IsError {
		return "ok", "", err
	}
	var meta struct {
		Error struct {
			Code     string `json:"code"`
			Approval string `json:"approval"`
		} `json:"mcpgate/error"`
	}
	err = wire.Unmarshal(wire.MustMarshal(result.Meta), &meta)
	return cmp.Or(meta.Error.Code, "tool_error"), meta.Error.Approval, err
}

func (d *Demo) seedActivity(ctx context.Context) {
	d.writeReport(ctx)
	d.answerTicket(ctx, 1041)
	d.reporter.call(ctx, "", "notes__save_note", note{"report", "Refused, since the reporter may only read."})
	d.support.call(ctx, "ticket-1042", "billing__refund_payment", payment{1042, 740.5})
	d.support.call(ctx, "tidy-up", "notes__delete_note", noteTitle{"q3-plan"})
	d.weatherDown.Store(true)
	for range 4 { // One more than the breaker's threshold.
		d.reporter.call(ctx, "", "weather__get_forecast", city{"Lisbon"})
	}
}

func (d *Demo) writeReport(ctx context.Context) {
	d.reporter.call(ctx, "", "notes__list_notes", struct{}{})
	d.reporter.call(ctx, "", "shop__listOrders", struct{}{})
	d.reporter.call(ctx, "", "notes__get_note", noteTitle{"on-call"})
	d.reporter.call(ctx, "", "weather__get_forecast", city{[]string{"Lisbon", "Oslo", "Nairobi"}[rand.N(3)]})
}

func (d *Demo) answerTicket(ctx context.Context, ticket int) {
	run := fmt.Sprint("ticket-", ticket)
	d.support.call(ctx, run, "wiki__search_pages", query{"refunds"})
	d.support.call(ctx, run, "billing__get_invoice", invoiceID{ticket})
	d.support.call(ctx, run, "billing__refund_payment", payment{ticket, float64(5 + ticket%40)})
	d.support.call(ctx, run, "notes__save_note", note{"last-refund", run})
}

// The weather server is down for the first part of each cycle.
const (
	cycle  = 100 * time.Second
	outage = 35 * time.Second
)

func (d *Demo) generateTraffic(ctx context.Context) {
	began := time.Now()
	for ticket := 1043; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(500*time.Millisecond + rand.N(3*time.Second)):
		}
		d.weatherDown.Store(time.Since(began)%cycle < outage)
		if rand.N(3) > 0 {
			d.writeReport(ctx)
			continue
		}
		d.answerTicket(ctx, ticket)
		ticket++
	}
}
