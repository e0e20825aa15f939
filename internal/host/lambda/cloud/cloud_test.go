package cloud_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambdacontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/fleet"
	"mcpgate/internal/host/app"
	"mcpgate/internal/host/app/adminapp"
	"mcpgate/internal/host/app/gatewayapp"
	"mcpgate/internal/host/lambda/cloud"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/breaker"
)

// A deployedInstance is an instance with the template's environment, tables in SQLite, and an AWS that counts requests.
type deployedInstance struct {
	*cloud.Instance
	log      bytes.Buffer
	clock    *storetest.Clock
	requests atomic.Int32
}

// newInstance's AWS answers every request with reply, or refuses it if that is empty.
func newInstance(t *testing.T, reply string) *deployedInstance {
	base := storetest.New(t)
	d := &deployedInstance{clock: base.Clock}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if d.requests.Add(1); reply == "" {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprint(w, reply)
	}))
	t.Cleanup(server.Close)
	env, err := template(t, nil).Variables()
	assert.NoError(t, err)
	env["AWS_ENDPOINT_URL"], env["AWS_REGION"], env["AWS_LAMBDA_FUNCTION_NAME"] = server.URL, "us-east-1", "test"
	env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"] = "testing", "testing"
	d.Instance, err = cloud.New(func(name string) string { return env[name] }, &d.log, func(p *app.Platform) {
		p.Tables, p.Now = base.Tables(), base.Clock.Now
	})
	assert.NoError(t, err)
	return d
}

type line struct {
	Timestamp                         time.Time
	Level, Msg, RequestID, Call, Head string
	Error, Record                     string
	Servers                           []string
}

func (d *deployedInstance) lines(t *testing.T, message string) (found []line) {
	t.Helper()
	for text := range bytes.Lines(d.log.Bytes()) {
		var l line
		if assert.NoError(t, json.Unmarshal(text, &l)); l.Msg == message {
			found = append(found, l)
		}
	}
	return found
}

func TestMissingVariablesAreNamed(t *testing.T) {
	_, err := cloud.New(func(string) string { return "" }, nil)
	if err == nil || !strings.Contains(err.Error(), "MCPGATE_AUDIT_TABLE, MCPGATE_AUTH_KEY_SECRET") {
		t.Errorf("got %v", err)
	}
}

func TestTheNetworksParametersReachTheGuard(t *testing.T) {
	env := assert.OK(template(t, parameters{"Proxy": "http://proxy.test:3128", "ProxySecret": "proxy", "CaSecrets": "root,issuing"}).Variables())(t)
	instance := assert.OK(cloud.New(func(name string) string { return env[name] }, io.Discard))(t)
	assert.Strings(t, instance.Guard.Secrets(), "root", "issuing", "proxy")
}

func TestAWSIsAskedAtFirstUseAndOnce(t *testing.T) {
	d := newInstance(t, `{"Parameter":{"Value":"https://admin.example.com/"}}`)
	gatewayapp.Handler(d.App, gatewayapp.New(d.App))
	adminapp.Handler(d.App, adminapp.New(d.App))
	if n := d.requests.Load(); n != 0 || d.Guard.Platform != egress.Lambda {
		t.Errorf("a cold start made %d requests, and guards platform %d", n, d.Guard.Platform)
	}
	for range 2 {
		if url, err := d.Addresses.Admin(t.Context()); url != "https://admin.example.com" || err != nil || d.requests.Load() != 1 {
			t.Errorf("got %q, %v after %d requests", url, err, d.requests.Load())
		}
	}
}

func TestNoReferenceResolvesTheAuthKey(t *testing.T) {
	d := newInstance(t, `{"SecretString":"the-auth-key"}`)
	_, _, err := d.Secrets.Expand(t.Context(), "${secretsmanager:"+template(t, nil).ID("AuthKey")+"}")
	if !errors.Is(err, secret.ErrRefused) || d.requests.Load() != 0 {
		t.Errorf("got %v after %d requests", err, d.requests.Load())
	}
}

func TestEmptyReplyFromAWSIsAnError(t *testing.T) {
	if url, err := newInstance(t, "{}").Addresses.Gateway(t.Context()); err == nil {
		t.Errorf("got %q", url)
	}
}

func TestNoReferenceReadsTheStacksSecrets(t *testing.T) {
	d := newInstance(t, `{"SecretString":"planted"}`)
	for _, id := range []string{"AdminToken", "EncryptionKey", "SealKey"} {
		if value, _, err := d.Secrets.Expand(t.Context(), "${secretsmanager:"+template(t, nil).ID(id)+"}"); err == nil {
			t.Errorf("%s resolved to %q", id, value)
		}
	}
	if value, _, err := d.Secrets.Expand(t.Context(), "${secretsmanager:other}"); value != "planted" {
		t.Errorf("another secret resolved to %q, %v", value, err)
	}
}

func TestLogIsMaskedAndNamesTheInvocation(t *testing.T) {
	d := newInstance(t, "")
	ctx := lambdacontext.NewContext(t.Context(), &lambdacontext.LambdaContext{AwsRequestID: "request-1"})
	d.Logger.With("call", "call-1").WarnContext(ctx, "trouble", "error", errors.New("Authorization: Bearer planted0123456789abcdef"))
	if l := d.lines(t, "trouble")[0]; l.RequestID != "request-1" || l.Call != "call-1" || l.Timestamp.IsZero() || strings.Contains(l.Error, "planted") {
		t.Errorf("logged %s", &d.log)
	}
}

func TestLostAuditWriteMatchesItsFilters(t *testing.T) {
	d := newInstance(t, "")
	d.Audit.Table = brokenTable{}
	record := audit.Record{Tool: "notes__get_note"}
	if d.Audit.Write(t.Context(), &record, 0) == nil {
		t.Fatal("the write succeeded")
	}
	var l line
	assert.NoError(t, json.Unmarshal(d.log.Bytes(), &l))
	if l.Call != record.Call || !strings.Contains(l.Record, record.Tool) {
		t.Errorf("logged %s", &d.log)
	}
	for id, term := range map[string]string{"AuditWritesLostFilter": fmt.Sprintf("$.msg = %q", l.Msg), "ErrorsFilter": fmt.Sprintf("$.level = %q", l.Level)} {
		if pattern := properties[struct{ FilterPattern string }](t, template(t, nil), id).FilterPattern; !strings.Contains(pattern, term) {
			t.Errorf("%s is %s, which lacks %s", id, pattern, term)
		}
	}
}

type brokenTable struct{ store.Table }

func (brokenTable) Put(context.Context, store.Item, store.Condition) (store.Version, error) {
	return "", errors.New("the table is down")
}

func TestOnlyFailedMessagesReturnToTheQueue(t *testing.T) {
	d := newInstance(t, "")
	reply, err := d.Worker(fleet.JobDiscover, nil)(t.Context(), cloud.Trigger{Records: []events.SQSMessage{
		{MessageId: "garbled", Body: "{"},
		{MessageId: "good", Body: `{"kind":"discover","servers":["removed"]}`},
		{MessageId: "misplaced", Body: `{"kind":"check","servers":["removed"]}`},
	}})
	if got := fmt.Sprint(reply.BatchItemFailures); got != "[{garbled} {misplaced}]" || err != nil || len(d.lines(t, "job failed")) != 2 {
		t.Errorf("got %s, %v, and logged %s", got, err, &d.log)
	}
}

func TestWorkerTicksOnlyOnSchedule(t *testing.T) {
	d := newInstance(t, "")
	failure := errors.New("no luck")
	worker := d.Worker(fleet.JobCheck, func(context.Context) error { return failure })
	if _, err := worker(t.Context(), cloud.Trigger{}); err == nil || errors.Is(err, failure) {
		t.Errorf("an unknown event gave %v", err)
	}
	if _, err := worker(t.Context(), cloud.Trigger{DetailType: "Scheduled Event"}); !errors.Is(err, failure) || d.lines(t, "tick failed")[0].Level != "ERROR" {
		t.Errorf("a tick gave %v, and logged %s", err, &d.log)
	}
}

func TestTickReportsOpenBreakers(t *testing.T) {
	d := newInstance(t, "")
	if assert.NoError(t, d.Tick(t.Context())); d.log.Len() > 0 {
		t.Errorf("an idle tick logged %s", &d.log)
	}
	server := &config.Server{ID: "notes", Breaker: config.Breaker{Threshold: 1, Base: config.Duration(time.Minute), Max: config.Duration(time.Minute)}}
	live := assert.OK(d.Config.Save(t.Context(), nil, &config.Document{Servers: []config.Server{*server}}, "test", true))(t)
	d.Forget()
	d.Fleet.Breakers.Report(t.Context(), server, breaker.Permit{Since: live.Version}, breaker.Failure)
	assert.NoError(t, d.Tick(t.Context()))
	if lines := d.lines(t, "breakers open"); len(lines) != 1 || fmt.Sprint(lines[0].Servers) != "[notes]" {
		t.Errorf("logged %s", &d.log)
	}
}

func TestSealGoesOnWhileThereIsTime(t *testing.T) {
	const windows = 300 // more than one run seals
	for _, c := range []struct {
		left time.Duration
		more bool
	}{{time.Hour, false}, {29 * time.Second, true}} {
		d := newInstance(t, `{"SecretString":"a seal key for this test"}`)
		for range windows {
			assert.NoError(t, d.Audit.Write(t.Context(), &audit.Record{}, 0))
			d.clock.Advance(audit.Window)
		}
		d.clock.Advance(audit.Window)
		ctx, cancel := context.WithTimeout(t.Context(), c.left)
		report, err := d.SealAll(ctx)
		cancel()
		if assert.NoError(t, err); report.More != c.more || (report.Records == windows) == c.more {
			t.Errorf("with %s left: %+v", c.left, report)
		}
		if lines := d.lines(t, "sealed"); lines[len(lines)-1].Head != report.Head {
			t.Errorf("the head is %s, and the log has %s", report.Head, &d.log)
		}
	}
}
