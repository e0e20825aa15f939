// Package cloud runs mcpgate on AWS Lambda. It builds an instance from the
// function's environment, and turns schedules and queues into the instance's jobs.
package cloud

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/host/app"
	"mcpgate/internal/host/lambda/door"
	"mcpgate/internal/host/lambda/metric"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/dynamo"
)

// An Instance is one execution environment of a function.
type Instance struct {
	*app.App
	FrontDoor door.Door
	Metrics   *metric.Log
}

// An Option changes the platform before the instance is built.
type Option func(*app.Platform)

// Start builds this process's instance. If it cannot, it logs why and exits.
func Start(options ...Option) *Instance {
	app.HeapPace{Growth: 12 << 20, LeastPercent: 25}.Apply()
	instance, err := New(os.Getenv, os.Stdout, options...)
	if err = errors.Join(err, loadRoots()); err != nil {
		newLogger(os.Stdout).Error("the function cannot start", "error", err)
		os.Exit(1)
	}
	slog.SetDefault(instance.Logger)
	return instance
}

// New builds an instance. It sends nothing to AWS: each service is first asked by the request that needs it.
func New(getenv func(string) string, log io.Writer, options ...Option) (*Instance, error) {
	env, err := readEnvironment(getenv)
	if err != nil {
		return nil, err
	}
	sdkConfig, logger := awsConfig(getenv), newLogger(log)
	load := func(context.Context) (aws.Config, error) { return sdkConfig, nil }
	tables, manager, address := dynamodb.NewFromConfig(sdkConfig), secret.SecretsManager(load), addresses(sdkConfig, env.AddressPath)
	metrics := &metric.Log{Namespace: env.MetricNamespace, Logger: logger, Now: time.Now}
	front := env.FrontDoor

	platform := app.Platform{
		OnAWS: true,
		Tables: store.Tables{
			Config: dynamo.New(tables, env.ConfigTable, time.Now),
			State:  dynamo.New(tables, env.StateTable, time.Now),
			Audit:  dynamo.New(tables, env.AuditTable, time.Now),
		},
		Guard: egress.FromEnvironment(getenv),

		Secrets: &secret.Resolver{
			Vault: secret.NewSSM(load, env.SecretsPath), Manager: manager,
			Own: []string{env.AdminTokenSecret, env.EncryptionKeySecret, env.SealKeySecret, env.AuthKeySecret},
		},
		EncryptionKey: asKey(remembered(manager, env.EncryptionKeySecret, time.Hour)),
		SealKey:       asKey(remembered(manager, env.SealKeySecret, time.Hour)),
		AuthKey:       asKey(remembered(manager, env.AuthKeySecret, time.Hour)),
		AdminToken:    remembered(manager, env.AdminTokenSecret, time.Minute),
		AWS:           load,

		AuditSink: getenv(audit.VariableSink),

		Publish: publisher(sdkConfig, env.EventBus),
		Enqueue: enqueuer(sdkConfig, env),

		Addresses: config.Addresses{Gateway: remembered(address, "gateway", time.Minute), Admin: remembered(address, "admin", time.Minute)},
		Door:      app.Door{Streams: front.Streams(), MaxTimeout: front.Timeout() - app.Reserve, MaxResponseBytes: front.MaxResult(), Trusted: true},

		Observe: metrics.Call, Rejected: metrics.Rejected, Logger: logger, Now: time.Now,
	}
	if front != door.HTTPAPI { // There the authorization server shares the gateway's address.
		platform.Addresses.Auth = remembered(address, "auth", time.Minute)
	}
	if err := platform.Guard.Configure(getenv, platform.Secrets.Stored); err != nil {
		return nil, err
	}
	for _, option := range options {
		option(&platform)
	}
	return &Instance{App: app.New(platform), FrontDoor: front, Metrics: metrics}, nil
}
