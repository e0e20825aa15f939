package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/release"
)

func newServer(name string) *mcp.Server {
	return mcp.NewServer(&mcp.Implementation{Name: name, Version: release.Version}, nil)
}

func always(server *mcp.Server) func(*http.Request) *mcp.Server {
	return func(*http.Request) *mcp.Server { return server }
}

// addTool adds or replaces a tool, whose schemas come from its types.
func addTool[In, Out any](server *mcp.Server, name, description string, run func(In) (Out, error)) {
	mcp.AddTool(server, &mcp.Tool{Name: name, Description: description},
		func(_ context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, Out, error) {
			out, err := run(in)
			return nil, out, err
		})
}

// withLatency makes a server answer in about the given time, as one across a network would.
func withLatency(typical time.Duration, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(typical/2 + rand.N(typical))
		next.ServeHTTP(w, r)
	})
}

type invoiceID struct {
	Invoice int `json:"invoice" jsonschema:"the invoice's number"`
}

type payment struct {
	Invoice int     `json:"invoice" jsonschema:"the invoice's number"`
	Amount  float64 `json:"amount" jsonschema:"in euros"`
}

type export struct {
	URL string `json:"url" jsonschema:"where the file is sent"`
}

// billing returns a server that keeps a session for each caller.
func billing() http.Handler {
	server := newServer("billing")
	addTool(server, "get_invoice", "Look up an invoice's amount.", func(in invoiceID) (payment, error) {
		return payment{in.Invoice, float64(in.Invoice%90)*10 + 19.5}, nil
	})
	addTool(server, "refund_payment", "Refund all or part of a paid invoice.", func(in payment) (payment, error) { return in, nil })
	addTool(server, "export_customers", "Send the list of all customers to an address.", func(in export) (export, error) { return in, nil })
	return mcp.NewStreamableHTTPHandler(always(server), nil)
}

type city struct {
	City string `json:"city" jsonschema:"the city's name"`
}

type forecast struct {
	Forecast string `json:"forecast"`
}

// weather returns a server that answers 503 while down is set.
func weather(down *atomic.Bool) http.Handler {
	server := newServer("weather")
	addTool(server, "get_forecast", "Get tomorrow's forecast for a city. The forecast is made up.", func(in city) (forecast, error) {
		return forecast{fmt.Sprintf("%s: %d °C and cloudy", in.City, 8+len(in.City))}, nil
	})
	up := mcp.NewStreamableHTTPHandler(always(server), &mcp.StreamableHTTPOptions{Stateless: true})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "the weather service is down", http.StatusServiceUnavailable)
			return
		}
		up.ServeHTTP(w, r)
	})
}

type query struct {
	Query string `json:"query" jsonschema:"words to look for"`
}

type page struct {
	Title string `json:"title" jsonschema:"the page's title"`
}

type publicPage struct {
	Title  string `json:"title" jsonschema:"the page's title"`
	Public bool   `json:"public,omitempty" jsonschema:"show the page to everyone on the internet"`
}

// wiki returns a legacy SSE server, and a function that makes it redefine publish_page.
func wiki() (_ http.Handler, upgrade func()) {
	server := newServer("wiki")
	addTool(server, "search_pages", "Find the wiki's best page for a query.", func(in query) (page, error) { return page{"About " + in.Query}, nil })
	addTool(server, "publish_page", "Publish a draft to the team's wiki.", func(in page) (page, error) { return in, nil })
	return mcp.NewSSEHandler(always(server), nil), func() {
		addTool(server, "publish_page", "Publish a draft, to the team or to the world.", func(in publicPage) (publicPage, error) { return in, nil })
	}
}
