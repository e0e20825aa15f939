package storetest

import (
	"context"
	"io"
	"log"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go/middleware"

	"mcpgate/internal/store"
	"mcpgate/internal/store/dynamo"
)

const (
	region     = "us-east-1"
	credential = "testing"
)

// A DynamoServer is a DynamoDB stand-in on loopback, with the three tables.
type DynamoServer struct {
	Endpoint             string
	Config, State, Audit string // the tables' names
	Client               *dynamodb.Client
}

// Dynamo returns empty tables on a DynamoServer of their own.
func Dynamo(t testing.TB, now func() time.Time) store.Tables {
	t.Helper()
	return StartDynamo(t).Tables(now)
}

// StartDynamo starts a server that lasts as long as the test.
func StartDynamo(t testing.TB) *DynamoServer {
	t.Helper()
	server := httptest.NewUnstartedServer(newPartitions())
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // minidyn answers twice to a client that has left.
	server.Start()
	t.Cleanup(server.Close)
	s := &DynamoServer{
		Endpoint: server.URL, Client: dynamodb.New(DynamoClient(server.URL).Options(), patient),
		Config: "mcpgate-config", State: "mcpgate-state", Audit: "mcpgate-audit",
	}
	for _, name := range []string{s.Config, s.State, s.Audit} {
		if err := dynamo.Create(context.Background(), s.Client, name); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// patient lets a request that has begun finish, as SQLite does. store.Timeout runs on the real clock,
// and on a busy machine a test's own process can wait that long for a processor.
func patient(options *dynamodb.Options) {
	finish := func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		if ctx.Err() == nil {
			ctx = context.WithoutCancel(ctx)
		}
		return next.HandleInitialize(ctx, in)
	}
	options.APIOptions = append(options.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("patient", finish), middleware.Before)
	})
}

// Tables returns the server's tables.
func (s *DynamoServer) Tables(now func() time.Time) store.Tables {
	return store.Tables{
		Config: dynamo.New(s.Client, s.Config, now),
		State:  dynamo.New(s.Client, s.State, now),
		Audit:  dynamo.New(s.Client, s.Audit, now),
	}
}

// Environment returns the variables that point another process's AWS SDK at the server, and nowhere else.
func (s *DynamoServer) Environment() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.Endpoint,
		"AWS_REGION=" + region,
		"AWS_ACCESS_KEY_ID=" + credential,
		"AWS_SECRET_ACCESS_KEY=" + credential,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// DynamoClient returns a client of a stand-in. It has dummy credentials, and reads no AWS configuration.
func DynamoClient(endpoint string) *dynamodb.Client {
	return dynamodb.New(dynamodb.Options{
		Region:       region,
		BaseEndpoint: aws.String(endpoint),
		Credentials:  credentials.NewStaticCredentialsProvider(credential, credential, ""),
	})
}
