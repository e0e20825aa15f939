package dynamo

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdkretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

const (
	maxAttempts  = 5
	firstBackoff = 20 * time.Millisecond
)

// errUncertain is deliberately not ErrConflict, after which callers apply their change again.
var errUncertain = errors.New("a reply was lost and another writer followed, so the write may or may not have happened")

// withoutSDKRetries turns off the SDK's retries, which can back off for longer than store.Timeout, and do
// not tell whether an earlier attempt may have taken effect.
func withoutSDKRetries(options *dynamodb.Options) { options.Retryer = aws.NopRetryer{} }

// retry repeats attempt after a transient failure. maybeApplied tells it that an earlier attempt may have taken effect.
func retry(ctx context.Context, attempt func(maybeApplied bool) error) error {
	maybeApplied := false
	for n := 1; ; n++ {
		err := attempt(maybeApplied)
		if err == nil || n == maxAttempts || ctx.Err() != nil || !isTransient(err) {
			return err
		}
		maybeApplied = maybeApplied || !wasRejected(err)
		backoff := firstBackoff << (n - 1)
		select {
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}

func isTransient(err error) bool {
	// A success whose body was cut or garbled on the way is a lost reply too.
	return status(err) == 200 || sdkretry.IsErrorRetryables(sdkretry.DefaultRetryables).IsErrorRetryable(err).Bool()
}

// wasRejected reports whether DynamoDB answered that it did nothing, as when it throttles.
func wasRejected(err error) bool { return status(err)/100 == 4 }

func status(err error) int {
	if failure, ok := errors.AsType[*awshttp.ResponseError](err); ok && failure.Response != nil && failure.Response.Response != nil {
		return failure.HTTPStatusCode()
	}
	return 0
}

func conditionFailed(err error) bool {
	_, failed := errors.AsType[*types.ConditionalCheckFailedException](err)
	return failed
}
