// Package standin makes what template.yaml describes on moto, short of the functions and their front door.
package standin

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"mcpgate/internal/test/stack"
)

const credential = "testing"

// AWS returns the configuration of a client of the moto at endpoint.
func AWS(endpoint string) aws.Config {
	return aws.Config{Region: stack.Region, BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider(credential, credential, "")}
}

// Create makes the stack's tables, queues, bus, secrets and parameters, and notes the ids that they get.
func Create(ctx context.Context, s *stack.Stack, endpoint string) error {
	m := maker{s, AWS(endpoint)}
	for kind, create := range map[string]func(context.Context, string) error{
		"AWS::DynamoDB::Table":        m.table,
		"AWS::SQS::Queue":             m.queue,
		"AWS::Events::EventBus":       m.bus,
		"AWS::SecretsManager::Secret": m.secret,
		"AWS::SSM::Parameter":         m.parameter,
	} {
		for _, id := range s.Resources(kind) {
			if err := create(ctx, id); err != nil {
				return fmt.Errorf("create %s: %w", id, err)
			}
		}
	}
	return nil
}

// Variables returns the environment of a function that finds moto at endpoint.
func Variables(s *stack.Stack, endpoint string) (map[string]string, error) {
	variables, err := s.Variables()
	if err == nil {
		variables["AWS_ENDPOINT_URL"] = endpoint
	}
	return variables, err
}

// Getenv adds to a function's variables those that `sam local invoke` sets.
func Getenv(variables map[string]string) func(string) string {
	platform := map[string]string{"AWS_SAM_LOCAL": "true", "AWS_REGION": stack.Region, "AWS_ACCESS_KEY_ID": credential, "AWS_SECRET_ACCESS_KEY": credential}
	return func(name string) string { return variables[name] + platform[name] }
}

type maker struct {
	*stack.Stack
	aws aws.Config
}

func (m maker) table(ctx context.Context, id string) error {
	in := dynamodb.CreateTableInput{TableName: new(m.Physical(id))}
	err := m.Properties(id, &in)
	if err == nil {
		_, err = dynamodb.NewFromConfig(m.aws).CreateTable(ctx, &in)
	}
	return err
}

func (m maker) queue(ctx context.Context, id string) error {
	out, err := sqs.NewFromConfig(m.aws).CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: new(m.Physical(id))})
	if err == nil {
		m.IDs[id] = *out.QueueUrl
	}
	return err
}

func (m maker) bus(ctx context.Context, id string) error {
	_, err := eventbridge.NewFromConfig(m.aws).CreateEventBus(ctx, &eventbridge.CreateEventBusInput{Name: new(m.Physical(id))})
	return err
}

func (m maker) secret(ctx context.Context, id string) error {
	value := rand.Text()
	if id == "AdminToken" {
		value = AdminToken
	}
	out, err := secretsmanager.NewFromConfig(m.aws).CreateSecret(ctx, &secretsmanager.CreateSecretInput{Name: new(m.Physical(id)), SecretString: &value})
	if err == nil {
		m.IDs[id] = *out.ARN
	}
	return err
}

func (m maker) parameter(ctx context.Context, id string) error {
	var in ssm.PutParameterInput
	err := m.Properties(id, &in)
	if err == nil {
		_, err = ssm.NewFromConfig(m.aws).PutParameter(ctx, &in)
	}
	return err
}
