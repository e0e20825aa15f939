package notice

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"sync"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/upstream"
)

const postTimeout = 10 * time.Second

// A Failure is why a destination did not take a notice. Even a host's name can be a credential,
// so its words are the gateway's own.
type Failure struct {
	Reason string
	final  bool          // the same post would fail again
	wait   time.Duration // that the destination asked for
}

func (f *Failure) Error() string { return f.Reason }

// A webhookBody is what a destination of the type webhook gets.
type webhookBody struct {
	ID       string            `json:"id"`
	Kind     config.NoticeKind `json:"kind"`
	Tenant   string            `json:"tenant"`
	Time     time.Time         `json:"time"`
	Summary  string            `json:"summary"`
	Approval *approval.Request `json:"approval,omitzero"`
	Items    []Item            `json:"items,omitempty"`
	More     int               `json:"more,omitzero"`
}

// body takes the stored request of a notice that has one.
func (r *record) body(view *config.View, destination *config.Notice, stored *approval.Request) []byte {
	switch n := r.Notice; {
	case destination.Type == config.NoticeWebhook:
		return wire.MustMarshal(webhookBody{n.ID, n.Kind, n.Tenant, n.Created, n.Summary, r.Request, r.Items, r.More})
	case stored != nil:
		return wire.MustMarshal(approvalMessage(view, destination.ID, *r.Request, stored))
	}
	return wire.MustMarshal(itemsMessage(r))
}

// post makes one attempt. The error is a *Failure.
func (o *Outbox) post(ctx context.Context, destination *config.Notice, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	address, _, err := o.Secrets.Expand(ctx, destination.URL)
	if err != nil {
		return &Failure{Reason: "its url, " + destination.URL + ", could not be read"}
	}
	key, _, err := o.Secrets.Expand(ctx, destination.Secret)
	if err != nil || key == "" && destination.Secret != "" {
		return &Failure{Reason: "its secret, " + destination.Secret + ", could not be read"}
	}
	if o.Guard.CheckURL(address, destination.Network.Private()) != nil {
		return &Failure{Reason: refusedReason, final: true}
	}
	response, err := egress.PostSigned(ctx, o.Guard.Client(destination.Network.Private()), address, key, o.Now, body)
	if err != nil {
		return unreached(err)
	}
	defer response.Body.Close()
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	failure := &Failure{Reason: fmt.Sprintf("the destination answered with status %d", status)}
	if code, _ := io.ReadAll(io.LimitReader(response.Body, 64)); destination.Type == config.NoticeSlack && slackError().Match(code) {
		failure.Reason += fmt.Sprintf(" (%s)", code)
	}
	if failure.final = status < 500 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout; !failure.final {
		failure.wait = min(upstream.RetryAfter(response.Header, o.Now()), retryFor)
	}
	return failure
}

// slackError matches the codes with which Slack refuses a post, such as channel_is_archived.
var slackError = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z]+(_[a-z]+)+$`) })

const refusedReason = "its URL is not one that the gateway may post to: it must be https and public, unless the entry has network: private"

func unreached(err error) *Failure {
	_, unknown := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, egress.ErrRefused):
		return &Failure{Reason: refusedReason, final: true}
	case errors.Is(err, context.DeadlineExceeded):
		return &Failure{Reason: "the destination did not answer in time"}
	case unknown:
		return &Failure{Reason: "the destination's name could not be resolved"}
	case untrusted:
		return &Failure{Reason: "the destination's certificate is not trusted"}
	}
	return &Failure{Reason: "the connection to the destination failed"}
}
