package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/audit/sink"
	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/config"
	"mcpgate/internal/health"
	"mcpgate/internal/host/app"
	"mcpgate/internal/host/local"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
	"mcpgate/internal/store/dynamo"
)

const defaultListen = "127.0.0.1:8080"

// firstDiscoveryTimeout bounds how long servers that hang can delay the ready message.
const firstDiscoveryTimeout = time.Minute

// The pauses between attempts to apply the file double, and come to half a minute.
const (
	firstApplyPause = 125 * time.Millisecond
	lastApplyPause  = 16 * time.Second
)

// serveOperator stands for the user who starts the process. It owns the store, so it needs no token, which may have been turned off.
var serveOperator = identity.Operator{Name: identity.ServeName, Role: config.RoleAdmin}

func (c *cli) serve() *cobra.Command {
	var options local.Options
	var in admin.ApplyInput
	var path string
	var tables []string
	level, format := slog.LevelInfo, logText
	var delay config.Duration
	drain := config.Duration(local.DefaultDrain)
	cmd := c.command("serve", "Run a gateway on this machine", `mcpgate serve
mcpgate serve --config mcpgate.yaml --listen 127.0.0.1:8080 --data /var/lib/mcpgate
mcpgate serve --log-format json --drain 45s --metrics-listen :9464
mcpgate serve --dynamodb gate-config,gate-state,gate-audit --region eu-west-1`,
		func(ctx context.Context, _ []string) (err error) {
			options.Logger = c.newLogger(format, level)
			if options.DrainDelay, options.Drain = delay.Std(), drain.Std(); drain <= 0 {
				return errors.New("--drain must be longer than 0, such as 45s")
			}
			var uploads openAPIUploads
			if path != "" {
				if uploads, err = c.readToApply(ctx, path, &in); err != nil {
					return err
				}
			}
			if options.Tables, err = c.dynamoTables(ctx, tables); err != nil {
				return err
			}
			options.AuditSink, options.AuditSinkSecret = cmp.Or(options.AuditSink, getenv(audit.VariableSink)), getenv(audit.VariableSinkSecret)
			options.AdminToken, options.Starting = getenv(tokenVariable), path != ""
			app.HeapPace{Growth: 32 << 20, LeastPercent: 100}.Apply()
			return c.runGateway(ctx, options, func(ctx context.Context, server *local.Server) error {
				return c.getReady(ctx, server, options, in, uploads)
			})
		})
	cmd.Long = `Run the gateway, its admin API, its console and its scheduled jobs in one process.

The admin token is MCPGATE_ADMIN_TOKEN, or else is generated and kept in the data
directory. Other mcpgate commands of the same user find the gateway by themselves.`
	flags := cmd.Flags()
	flags.StringVar(&path, "config", "", "apply `FILE` at the start, unless the live configuration was edited since the last apply")
	flags.StringVar(&options.Listen, "listen", defaultListen, "listen on `ADDR`; port 0 picks a free one")
	flags.StringVar(&options.Data, "data", ".mcpgate", "keep the store and the generated keys in `DIR`")
	flags.StringSliceVar(&tables, "dynamodb", nil, "use the DynamoDB tables `CONFIG,STATE,AUDIT` instead of SQLite")
	flags.StringVar(&options.AuditSink, "audit-sink", "", "send the sealed audit log to `SINK`: a folder, s3://BUCKET/PREFIX or a URL")
	flags.TextVar(&level, "log-level", level, "log from `LEVEL` up: debug, info, warn or error")
	choiceFlag(cmd, &format, "log-format", "write the log as `FORMAT`", logText, logJSON)
	flags.StringVar(&options.MetricsListen, "metrics-listen", "", "also serve /metrics and the probes at `ADDR`, with no credential")
	durationFlag(cmd, &delay, "drain-delay", "when told to stop, go on serving for `DURATION` while /readyz fails")
	durationFlag(cmd, &drain, "drain", "then give running calls `DURATION` to end")
	flags.BoolVar(&in.Force, "force", false, "with --config, discard the edits made since the last apply")
	confirmFlag(cmd, &in.Confirm)
	return cmd
}

func (c *cli) dynamoTables(ctx context.Context, names []string) (*store.Tables, error) {
	if names == nil {
		return nil, nil
	}
	if len(names) != 3 || slices.Contains(names, "") {
		return nil, errors.New("--dynamodb takes the names of three tables: CONFIG,STATE,AUDIT")
	}
	settings, err := c.target.regionalAWS(ctx)
	if err != nil {
		return nil, err
	}
	client := dynamodb.NewFromConfig(settings)
	table := func(i int) store.Table { return dynamo.New(client, names[i], time.Now) }
	return &store.Tables{Config: table(0), State: table(1), Audit: table(2)}, nil
}

// runGateway starts a gateway, prepares it, and returns when it has stopped.
func (c *cli) runGateway(ctx context.Context, options local.Options, prepare func(context.Context, *local.Server) error) error {
	if c.target.stack != "" {
		return errors.New("this command runs a gateway on this machine, so --stack does not apply")
	}
	loadAWS := sync.OnceValues(func() (aws.Config, error) { return c.target.aws(context.WithoutCancel(ctx)) }) // Calls go on during the drain.
	options.AWS = func(context.Context) (aws.Config, error) { return loadAWS() }
	slog.SetDefault(options.Logger)

	running, stop := context.WithCancel(ctx)
	defer stop()
	// Either signal would end running writes at once: that of a log whose reader has gone, and that of a closed terminal.
	signal.Ignore(syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		running, stop = signal.NotifyContext(running, syscall.SIGHUP)
		defer stop()
	}
	server, err := local.Start(running, options)
	if err != nil {
		return err
	}
	if err := prepare(running, server); err != nil && running.Err() == nil {
		stop()
		return errors.Join(err, server.Wait())
	}
	return server.Wait()
}

func (c *cli) advertise(server *local.Server) {
	if err := server.Advertise(); err != nil {
		c.warn("other commands cannot find this gateway (%v); set %s and %s for them", err, urlVariable, tokenVariable)
	}
}

// getReady applies the file, if there is one, and opens the gateway. Only a file that cannot be applied stops it.
func (c *cli) getReady(ctx context.Context, server *local.Server, options local.Options, in admin.ApplyInput, uploads openAPIUploads) error {
	if options.Starting {
		before, viewErr := server.View(ctx)
		if err := c.applyAtStart(ctx, server, in, uploads); err != nil {
			return err
		}
		if viewErr == nil && len(before.Servers) > 0 {
			server.Ready() // The stored catalogs serve, so a new server that hangs holds up no other.
		}
	}
	if err := c.awaitFirstDiscoveries(ctx, server); err != nil {
		return err
	}
	server.Ready()
	c.advertise(server)
	c.announceReady(ctx, server, options)
	return nil
}

// storeWasSlow reports a failure that a busy machine can cause.
func storeWasSlow(err error) bool {
	return errors.Is(err, admin.ErrUnavailable) || errors.Is(err, admin.ErrUnaudited)
}

func (c *cli) applyAtStart(ctx context.Context, server *local.Server, in admin.ApplyInput, uploads openAPIUploads) error {
	apply := func() (admin.Applied, error) {
		if err := uploads.storeIn(ctx, server.Admin); err != nil {
			return admin.Applied{}, err
		}
		return server.Admin.Apply(ctx, serveOperator, in)
	}
	applied, err := apply()
	for pause := firstApplyPause; storeWasSlow(err) && pause <= lastApplyPause; pause *= 2 {
		c.warn("%s could not be applied yet, and is tried again: %v", in.File.Name, err)
		if err := sleep(ctx, pause); err != nil {
			return err
		}
		applied, err = apply()
	}
	if failure, ok := errors.AsType[*admin.Error](err); ok && failure.Code == admin.ErrEdited {
		if c.json {
			server.Logger.Warn("the edits since the last apply", "diff", failure.Diff)
		} else {
			c.notes.Diff(failure.Diff)
		}
		c.warn("%s was not applied: the live configuration was edited since the last apply, and is kept; "+
			"save the edits with `mcpgate export`, or discard them with --force", in.File.Name)
		return nil
	}
	c.warnOfEach(applied.Warnings)
	return err
}

func (c *cli) announceReady(ctx context.Context, server *local.Server, options local.Options) {
	status, statusErr := server.Admin.Status(ctx, serveOperator)
	if statusErr != nil {
		c.warn("the gateway's status could not be read (%v); see `mcpgate status`", statusErr)
	}
	for _, problem := range status.Problems {
		if problem.Kind != health.Sealing && problem.Kind != health.Sink { // After a pause it is overdue until the job, which has just begun, catches up.
			c.warn("%s", strings.TrimSpace(problemText(problem)+" "+problem.Remedy))
		}
	}
	c.warnIfOff(status.Switch)
	served := 0
	for _, s := range status.Servers {
		served += s.Tools.Served
	}
	endpoint := cmp.Or(status.GatewayURL, server.URL) + "/mcp"
	if c.json {
		server.Logger.Info("ready", "url", server.URL, "endpoint", endpoint, "metrics", cmp.Or(server.MetricsURL, server.URL)+"/metrics", "servers", len(status.Servers), "tools", served)
		return
	}
	fields := c.out.Table()
	fields.Field("MCP endpoint", endpoint)
	fields.Field("Console", server.URL+"/console/ (sign in with `mcpgate console`)")
	if server.MetricsURL != "" {
		fields.Field("Metrics", server.MetricsURL+"/metrics")
	}
	if !sink.IsEndpoint(server.AuditSink) { // A collector's URL may hold a token.
		fields.Field("Audit sink", server.AuditSink)
	}
	token := cmp.Or(when(options.AdminToken != "", "from "+tokenVariable), "in "+filepath.Join(options.Data, "admin.token"))
	if _, err := server.Admin.Authenticate(ctx, server.AdminToken); errors.Is(err, admin.ErrUnauthenticated) {
		token = "rotated or turned off, so the one " + token + " no longer works"
	}
	fields.Field("Admin token", token)
	if statusErr == nil {
		fields.Field("Serving", fmt.Sprintf("%s of %s", count(served, "tool"), count(len(status.Servers), "server")))
	}
	fields.Flush()
	c.out.Line("mcpgate is %s at %s", terminal.Green.Of("ready"), server.URL)
	if statusErr == nil && len(status.Servers) == 0 {
		c.notes.Line("\nNext, in another terminal, add a server:\n  %s", terminal.Bold.Of("mcpgate servers add ID URL"))
	}
}

// awaitFirstDiscoveries fails only if ctx ends. A query that fails is asked again.
func (c *cli) awaitFirstDiscoveries(ctx context.Context, server *local.Server) error {
	for began := time.Now(); ; {
		all, err := admin.All(func(p admin.Paging) (admin.Page[admin.Discovery], error) {
			return server.Admin.Discoveries(ctx, serveOperator, admin.DiscoveryQuery{Paging: p})
		})
		pending := slices.IndexFunc(all, func(d admin.Discovery) bool { return d.State == admin.DiscoveryPending })
		if err == nil && pending < 0 || time.Since(began) > firstDiscoveryTimeout {
			for _, d := range all {
				if d.State != admin.DiscoveryDone {
					c.warn("server %s is not discovered: %s", d.Server, cmp.Or(d.Problem, "it has not answered yet"))
				}
				c.warnOfMissingTools(d)
			}
			return nil
		}
		if pending >= 0 {
			c.notes.Progress("Discovering %s…", all[pending].Server)
		}
		if err := sleep(ctx, 25*time.Millisecond+time.Since(began)/10); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
