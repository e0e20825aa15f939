package upstream_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestDroppedWriteRunsOnce(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s)
		cl.text(echo()) // net/http resends only on a connection that it has used before.
		s.Reset()
		s.Handle(callTool, (*upstreamtest.Call).Drop)
		request := echo()
		request.Header = http.Header{"Idempotency-Key": {"1"}}
		_, err := cl.send(request)
		assert.Equal(t, wantFailure(t, err, upstream.KindTransport, true).CountsForBreaker(), true, "counts")
		assert.Equal(t, s.Count(callTool), 1, "calls")
	})
}

func TestNothingIsSentWithoutAConnection(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s).instance()
		cl.client.Guard.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, errors.New("no route") }
		assert.Equal(t, cl.fails(upstream.KindTransport, false).CountsForBreaker(), true, "counts")

		cl, ctx := cl.instance(), newDeadline()
		cl.client.Guard.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) {
			ctx.pass()
			<-t.Context().Done()
			return nil, errors.New("no route")
		}
		_, err := cl.client.Send(ctx, cl.target, echo())
		_ = wantFailure(t, err, upstream.KindTimeout, false)

		cl.target.Server.Network = config.NetworkPublic
		assert.Equal(t, errors.Is(cl.fails(upstream.KindTransport, false), egress.ErrRefused), true, "refused by the guard")
		assert.Equal(t, s.Count(), 0, "requests")
	})
}

func TestFailedHandshakeIsNotSent(t *testing.T) {
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateful, upstreamtest.LegacySSE} {
		for _, step := range []string{"initialize", "notifications/initialized"} {
			s, cl := start(t, flavour)
			s.Handle(step, func(c *upstreamtest.Call) { c.Status(500, "") })
			_ = cl.fails(upstream.KindStatus, false)
			s.Handle(step, func(*upstreamtest.Call) { panic(http.ErrAbortHandler) })
			_ = cl.fails(upstream.KindTransport, false)
			assert.Equal(t, s.Count(callTool), 0, "calls")
			assert.Equal(t, cl.StateTable.Writes(), 0, "store writes")
		}
	}
}

func TestStatuses(t *testing.T) {
	const rpcError = `{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"Bearer old"}}`
	cases := []struct {
		status       int
		body         string
		kind         upstream.Kind
		sent, counts bool
	}{
		{401, rpcError, upstream.KindAuth, false, false},
		{403, "Bearer old", upstream.KindAuth, false, false},
		{429, rpcError, upstream.KindStatus, false, false},
		{400, "Bearer old", upstream.KindStatus, true, false},
		{409, `{"error":{"code":409,"message":"Bearer old"}}`, upstream.KindStatus, true, false},
		{500, rpcError, upstream.KindStatus, true, true},
		{503, "<html>Bearer old", upstream.KindStatus, true, true},
	}
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s)
		cl.target.Credential = new(token)
		cl.target.Server.URL += "?key=hunter2"
		for _, tc := range cases {
			s.Reset()
			s.Handle(callTool, func(c *upstreamtest.Call) {
				c.Writer.Header().Set("WWW-Authenticate", `Bearer realm="inner"`)
				c.Writer.Header().Set("Retry-After", "7")
				c.Status(tc.status, tc.body)
			})
			failure := cl.fails(tc.kind, tc.sent)
			assert.Equal(t, failure.Status, tc.status, "status")
			assert.Equal(t, failure.CountsForBreaker(), tc.counts, "counts")
			assert.Equal(t, failure.RetryAfter, 7*time.Second, "retry after")
			assert.Equal(t, s.Count(callTool), 1, "calls")
			discreet(t, failure)
		}
	})
}

func discreet(t *testing.T, err error) {
	t.Helper()
	for _, secret := range []string{"Bearer", "realm", "hunter2"} {
		if strings.Contains(err.Error(), secret) {
			t.Errorf("%q is in the error: %v", secret, err)
		}
	}
}

func TestEchoedCredentialStaysOutOfErrors(t *testing.T) {
	s, cl := start(t, upstreamtest.Stateless)
	cl.target.Server.URL += "?key=hunter2"
	s.Handle(callTool, func(c *upstreamtest.Call) {
		conn, _, _ := http.NewResponseController(c.Writer).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nBearer old\r\n\r\n")
	})
	discreet(t, cl.fails(upstream.KindTransport, true))

	s.Handle(callTool, func(c *upstreamtest.Call) { c.Send(`{"id":` + string(c.ID) + `,"result":{"Bearer old":nope}}`) })
	discreet(t, cl.fails(upstream.KindUnreadable, true))

	s.Handle("tools/list", func(c *upstreamtest.Call) { c.Fail(-32000, "Bearer old") })
	_, err := cl.tools(0)
	discreet(t, wantFailure(t, err, upstream.KindProtocol, false))
}

func TestChallengeIsMetOnce(t *testing.T) {
	expired := errors.New("the grant has expired")
	cases := []struct {
		name, challenge string
		status          int
		token           *token
		accepts         string
		calls, renewals int
	}{
		{"renewed", "Bearer", 401, &token{renewable: true}, "Bearer new", 2, 1},
		{"stepped up", `Bearer error="insufficient_scope"`, 403, &token{renewable: true}, "Bearer new", 2, 1},
		{"renewed in vain", "Bearer", 401, &token{renewable: true}, "", 2, 1},
		{"nothing fresh", "Bearer", 401, &token{}, "", 1, 1},
		{"renewal fails", "Bearer", 401, &token{renewable: true, renewErr: expired}, "", 1, 1},
		{"forbidden", "Bearer", 403, &token{renewable: true}, "", 1, 0},
	}
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s)
		for _, tc := range cases {
			s.Reset()
			tc.token.renewals.Store(0)
			cl.target.Credential = tc.token
			s.Handle(callTool, func(c *upstreamtest.Call) {
				if c.Header.Get("Authorization") == tc.accepts {
					c.Default()
					return
				}
				c.Writer.Header().Set("WWW-Authenticate", tc.challenge)
				c.Status(tc.status, "")
			})
			if tc.accepts != "" {
				cl.text(echo())
			} else {
				assert.Equal(t, errors.Is(cl.fails(upstream.KindAuth, false), expired), tc.token.renewErr != nil, tc.name+": cause")
			}
			assert.Equal(t, s.Count(callTool), tc.calls, tc.name+": calls")
			assert.Equal(t, int(tc.token.renewals.Load()), tc.renewals, tc.name+": renewals")
		}
	})
}

func TestUnsignedRequestIsNotSent(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s)
		cl.target.Credential = &token{signErr: errors.New("no key")}
		assert.Equal(t, cl.fails(upstream.KindLocal, false).CountsForBreaker(), false, "counts")
		assert.Equal(t, s.Count(), 0, "requests")
	})
}

func redirect(s *upstreamtest.Server, status int, to string) {
	s.Intercept(func(c *upstreamtest.Call) bool {
		if !strings.HasPrefix(c.Path, "/mcp") {
			return false
		}
		c.Writer.Header().Set("Location", to)
		c.Status(status, "")
		return true
	})
}

func TestRedirectWithinTheOriginIsFollowedAndSignedAnew(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		for _, status := range []int{307, 308} {
			redirect(s, status, "/moved")
			cl := connect(t, s)
			cl.target.Credential = new(token)
			assert.Equal(t, cl.text(echo()), `{"n":1}`, "text")
			for _, got := range s.Requests() {
				path, _, _ := strings.Cut(got.Path, "?")
				assert.Equal(t, got.Header.Get("X-Signed-Path"), path, "signed path")
			}
		}
	})
}

func TestOtherRedirectsAreNotFollowed(t *testing.T) {
	elsewhere := upstreamtest.New(t, upstreamtest.Stateless)
	s, cl := start(t, upstreamtest.Stateless)
	for _, tc := range []struct {
		status   int
		to       string
		requests int
		sent     bool
	}{
		{307, elsewhere.URL, 1, false},
		{308, strings.Replace(s.URL, "http://", "http://user@", 1), 1, false},
		{307, "/mcp/again", 1 + egress.MaxRedirects, false},
		{301, "/moved", 1, true},
		{302, "/moved", 1, true},
		{303, "/moved", 1, true},
	} {
		s.Reset()
		redirect(s, tc.status, tc.to)
		assert.Equal(t, cl.fails(upstream.KindStatus, tc.sent).Status, tc.status, "status")
		assert.Equal(t, s.Count(), tc.requests, "requests")
	}
	assert.Equal(t, elsewhere.Count(), 0, "requests elsewhere")
}

func TestRedirectedCallWithNoSecondConnectionIsNotSent(t *testing.T) {
	s, cl := start(t, upstreamtest.Stateless)
	s.Handle(callTool, func(c *upstreamtest.Call) {
		c.Writer.Header().Set("Connection", "close")
		c.Writer.Header().Set("Location", "/moved")
		c.Status(307, "")
	})
	cl = cl.instance()
	var dials atomic.Int32
	cl.client.Guard.Dial = func(_ context.Context, address netip.AddrPort) (net.Conn, error) {
		if dials.Add(1) > 1 {
			return nil, errors.New("no route")
		}
		return net.Dial("tcp", address.String())
	}
	_ = cl.fails(upstream.KindTransport, false)
}

func TestGivingUpCancelsTheUpstreamRequest(t *testing.T) {
	for _, kind := range []upstream.Kind{upstream.KindTimeout, upstream.KindCancelled} {
		upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
			cl := connect(t, s)
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			if kind == upstream.KindTimeout {
				d := newDeadline()
				ctx, giveUp = d, d.pass
			}
			closed, told := make(chan struct{}), make(chan upstreamtest.Request, 1)
			s.Handle(callTool, func(c *upstreamtest.Call) {
				giveUp()
				c.Hang()
				close(closed)
			})
			s.Handle("notifications/cancelled", func(c *upstreamtest.Call) {
				told <- c.Request
				c.Hang() // which must not hold up the caller
			})
			t.Parallel()
			_, err := cl.client.Send(ctx, cl.target, echo())
			assert.Equal(t, wantFailure(t, err, kind, true).CountsForBreaker(), kind == upstream.KindTimeout, "counts")
			<-closed
			if s.Flavour == upstreamtest.Modern {
				assert.Equal(t, transcript(s), callTool, "requests")
				return
			}
			call, cancellation := s.Requests(callTool)[0], <-told
			assert.Equal(t, string(cancellation.Params.Get("requestId")), string(call.ID), "cancelled id")
			assert.Equal(t, cancellation.Session, call.Session, "session")
		})
	}
}

func TestServerTimeoutAppliesWithoutADeadline(t *testing.T) {
	s, cl := start(t, upstreamtest.Modern)
	s.Handle(callTool, (*upstreamtest.Call).Hang)
	cl.target.Server.Timeout = config.Duration(20 * time.Millisecond)
	_, err := cl.send(echo())
	assert.Equal(t, errors.Is(err, context.DeadlineExceeded), true, "timed out")
}
