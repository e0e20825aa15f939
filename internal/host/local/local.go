// Package local runs the whole gateway in one process: both HTTP sides at one
// address, and the scheduled jobs on timers.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/fleet"
	"mcpgate/internal/host/app"
	"mcpgate/internal/redact"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/sqlite"
)

// Options say where a Server listens and keeps its data.
type Options struct {
	Listen string
	// Data is the directory for the generated keys and the SQLite file. It is made if need be.
	Data string
	// Tables replace the SQLite file.
	Tables *store.Tables
	// AdminToken is generated and kept in Data if it is empty.
	AdminToken string
	// Starting has every request answered with 503 until Ready is called.
	Starting bool
	// AWS is called only once the configuration needs AWS. Nil refuses such a configuration's calls.
	AWS    func(context.Context) (aws.Config, error)
	Getenv func(string) (string, bool) // nil for the process's environment
	Logger *slog.Logger                // nil for the default
}

// A Server is a running gateway.
type Server struct {
	*Parts
	URL        string
	AdminToken string

	db      *sqlite.DB // nil with Options.Tables
	stopped chan struct{}
	failure error

	starting atomic.Bool
}

// Start serves until ctx ends.
func Start(ctx context.Context, o Options) (_ *Server, err error) {
	if o.Getenv == nil {
		o.Getenv = os.LookupEnv
	}
	if o.AWS == nil {
		o.AWS = func(context.Context) (aws.Config, error) {
			return aws.Config{}, errors.New("this gateway has no AWS credentials")
		}
	}
	guard, secrets := &egress.Guard{}, &secret.Resolver{Getenv: o.Getenv, Manager: secret.SecretsManager(o.AWS)}
	if err := guard.Configure(func(name string) string { value, _ := o.Getenv(name); return value }, secrets.Stored); err != nil {
		return nil, err
	}
	adminToken, err := loadAdminToken(o.Data, o.AdminToken)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	s := &Server{URL: urlOf(listener), AdminToken: adminToken, stopped: make(chan struct{})}
	if o.Tables == nil {
		if s.db, err = sqlite.Open(filepath.Join(o.Data, "mcpgate.db"), time.Now); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		o.Tables = new(s.db.Tables())
	}
	keys, err := loadKeys(ctx, o.Data, *o.Tables)
	if err != nil {
		return nil, errors.Join(err, listener.Close(), s.closeStore())
	}
	s.Parts = NewParts(s.platform(o, keys, guard, secrets))
	s.Health.Add(keys.encryption.check, keys.seal.check)
	if s.db != nil {
		s.Health.Add(hasRoom(o.Data))
	}
	s.starting.Store(o.Starting)
	go s.run(ctx, listener, fleet.NewRunner(s.Fleet))
	return s, nil
}

func urlOf(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}

func (s *Server) platform(o Options, keys keys, guard *egress.Guard, secrets *secret.Resolver) app.Platform {
	logger := slog.New(redact.Handler(cmp.Or(o.Logger, slog.Default()).Handler()))
	return app.Platform{
		Tables:        *o.Tables,
		Guard:         guard,
		Secrets:       secrets,
		EncryptionKey: keys.encryption.load,
		SealKey:       keys.seal.load,
		AuthKey:       keys.seal.load, // One process has no roles to keep apart, and each purpose derives a key of its own.
		AdminToken:    known(s.AdminToken),
		AWS:           o.AWS,
		Publish:       event.Log(logger),
		Addresses:     config.Addresses{Gateway: known(s.URL), Admin: known(s.URL)},
		Door:          app.Door{Streams: true},
		Logger:        logger, Now: time.Now,
	}
}

func known[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

// API returns a client of the server's admin API.
func (s *Server) API() *api.Client { return &api.Client{URL: s.URL, Token: s.AdminToken} }

// Wait returns once the server has stopped and closed its store.
func (s *Server) Wait() error {
	<-s.stopped
	return s.failure
}

// On stopping, calls get drainFor to end by themselves. Then they are cancelled, and get recordFor to store their outcomes.
const (
	drainFor  = 10 * time.Second
	recordFor = 3 * time.Second
)

func (s *Server) run(ctx context.Context, listener net.Listener, runner *fleet.Runner) {
	defer close(s.stopped)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	calls, cancelCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelCalls()
	server := newHTTPServer(s.whenReady(s.Handler()))
	server.BaseContext = func(net.Listener) context.Context { return calls }
	server.ErrorLog = slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn)

	var work sync.WaitGroup
	work.Go(func() { runner.Run(ctx) })
	work.Go(func() { s.runTimers(ctx) })
	work.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.failure = err
			stop()
		}
	})
	<-ctx.Done()

	drainTimer := time.AfterFunc(drainFor, cancelCalls)
	defer drainTimer.Stop()
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainFor+recordFor)
	defer cancel()
	if server.Shutdown(deadline) != nil {
		_ = server.Close() // Only clients that have stopped reading are left.
	}
	work.Wait()
	s.withdraw()
	s.failure = errors.Join(s.failure, s.closeStore())
}

func (s *Server) closeStore() error {
	if s.db == nil {
		return nil
	}
	return s.db.Close()
}
