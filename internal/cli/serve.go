package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/config"
	"mcpgate/internal/host/local"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
	"mcpgate/internal/store/dynamo"
)

const defaultListen = "127.0.0.1:8080"

// firstDiscoveryTimeout bounds how long servers that hang can delay the ready message.
const firstDiscoveryTimeout = time.Minute

// serveOperator stands for the user who starts the process. It owns the store, so it needs no token, which may have been turned off.
var serveOperator = identity.Operator{Name: "serve", Role: config.RoleAdmin}

func (c *cli) serve() *cobra.Command {
	var options local.Options
	var in admin.ApplyInput
	var path string
	var tables []string
	level := slog.LevelInfo
	cmd := c.command("serve", "Run a gateway on this machine", `mcpgate serve
mcpgate serve --config mcpgate.yaml --listen 127.0.0.1:8080 --data /var/lib/mcpgate
mcpgate serve --dynamodb gate-config,gate-state,gate-audit --region eu-west-1`,
		func(ctx context.Context, _ []string) (err error) {
			if path != "" {
				if err := readToApply(ctx, path, &in); err != nil {
					return err
				}
			}
			if options.Tables, err = c.dynamoTables(ctx, tables); err != nil {
				return err
			}
			options.AdminToken = getenv(tokenVariable)
			return c.runGateway(ctx, options, level, func(ctx context.Context, server *local.Server) error {
				if path != "" {
					if err := c.applyAtStart(ctx, server, in); err != nil {
						return err
					}
				}
				return c.announceReady(ctx, server, options)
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
	flags.TextVar(&level, "log-level", level, "log from `LEVEL` up: debug, info, warn or error")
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
func (c *cli) runGateway(ctx context.Context, options local.Options, level slog.Level, prepare func(context.Context, *local.Server) error) error {
	if c.target.stack != "" {
		return errors.New("this command runs a gateway on this machine, so --stack does not apply")
	}
	loadAWS := sync.OnceValues(func() (aws.Config, error) { return c.target.aws(ctx) })
	options.AWS = func(context.Context) (aws.Config, error) { return loadAWS() }
	options.Logger = slog.New(slog.NewTextHandler(c.notes, &slog.HandlerOptions{Level: level}))
	slog.SetDefault(options.Logger)

	running, stop := context.WithCancel(ctx)
	defer stop()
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

func (c *cli) applyAtStart(ctx context.Context, server *local.Server, in admin.ApplyInput) error {
	applied, err := server.Admin.Apply(ctx, serveOperator, in)
	if failure, ok := errors.AsType[*admin.Error](err); ok && failure.Code == admin.ErrEdited {
		c.notes.Diff(failure.Diff)
		c.warn("%s was not applied: the live configuration was edited since the last apply, and is kept; "+
			"save the edits with `mcpgate export`, or discard them with --force", in.File.Name)
		return nil
	}
	c.warnOfEach(applied.Warnings)
	return err
}

func (c *cli) announceReady(ctx context.Context, server *local.Server, options local.Options) error {
	if err := c.awaitFirstDiscoveries(ctx, server); err != nil {
		return err
	}
	status, err := server.Admin.Status(ctx, serveOperator)
	if err != nil {
		return err
	}
	c.advertise(server)
	c.warnIfOff(status.Switch)
	served := 0
	for _, s := range status.Servers {
		served += s.Tools.Served
	}
	fields := c.out.Table()
	fields.Field("MCP endpoint", cmp.Or(status.GatewayURL, server.URL)+"/mcp")
	fields.Field("Console", server.URL+"/console/ (sign in with `mcpgate console`)")
	token := cmp.Or(when(options.AdminToken != "", "from "+tokenVariable), "in "+filepath.Join(options.Data, "admin.token"))
	if _, err := server.Admin.Authenticate(ctx, server.AdminToken); errors.Is(err, admin.ErrUnauthenticated) {
		token = "rotated or turned off, so the one " + token + " no longer works"
	}
	fields.Field("Admin token", token)
	fields.Field("Serving", fmt.Sprintf("%s of %s", count(served, "tool"), count(len(status.Servers), "server")))
	fields.Flush()
	c.out.Line("mcpgate is %s at %s", terminal.Green.Of("ready"), server.URL)
	if len(status.Servers) == 0 {
		c.notes.Line("\nNext, in another terminal, add a server:\n  %s", terminal.Bold.Of("mcpgate servers add ID URL"))
	}
	return nil
}

func (c *cli) awaitFirstDiscoveries(ctx context.Context, server *local.Server) error {
	for began := time.Now(); ; {
		all, err := admin.All(func(p admin.Paging) (admin.Page[admin.Discovery], error) {
			return server.Admin.Discoveries(ctx, serveOperator, admin.DiscoveryQuery{Paging: p})
		})
		if err != nil {
			return err
		}
		pending := slices.IndexFunc(all, func(d admin.Discovery) bool { return d.State == admin.DiscoveryPending })
		if pending < 0 || time.Since(began) > firstDiscoveryTimeout {
			for _, d := range all {
				if d.State != admin.DiscoveryDone {
					c.warn("server %s is not discovered: %s", d.Server, cmp.Or(d.Problem, "it has not answered yet"))
				}
				c.warnOfMissingTools(d)
			}
			return nil
		}
		c.notes.Progress("Discovering %s…", all[pending].Server)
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
