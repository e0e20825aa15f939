package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"mcpgate/internal/mcp/wire"
)

// SQS's limits, and the attempts made for an entry that it fails to take.
const (
	sqsBatch    = 10
	sqsMaxDelay = 900 * time.Second
	sqsAttempts = 3
)

// Queues carry jobs on SQS. Discoveries have their own, because only the discovery
// function may write the config table. A message's body is a Job as JSON.
type Queues struct {
	Client       *sqs.Client
	CheckURL     string
	DiscoveryURL string
	Now          func() time.Time
}

// Enqueue sends every job that it can, and reports those that it could not.
func (q Queues) Enqueue(ctx context.Context, jobs ...Job) error {
	byKind := map[JobKind][]types.SendMessageBatchRequestEntry{}
	for i, job := range jobs {
		delay := min(max(job.Due.Sub(q.Now()), 0), sqsMaxDelay)
		byKind[job.Kind.Queue()] = append(byKind[job.Kind.Queue()], types.SendMessageBatchRequestEntry{
			Id:           aws.String(strconv.Itoa(i)),
			MessageBody:  aws.String(string(wire.MustMarshal(job))),
			DelaySeconds: int32((delay + time.Second - 1) / time.Second),
		})
	}
	urls := map[JobKind]string{JobCheck: q.CheckURL, JobDiscover: q.DiscoveryURL}
	var errs []error
	for kind, entries := range byKind {
		if urls[kind] == "" {
			errs = append(errs, fmt.Errorf("no queue is set for %q jobs", kind))
			continue
		}
		for batch := range slices.Chunk(entries, sqsBatch) {
			if err := q.send(ctx, urls[kind], batch); err != nil {
				errs = append(errs, fmt.Errorf("queue %s jobs: %w", kind, err))
			}
		}
	}
	return errors.Join(errs...)
}

// send retries the entries that fail, which SQS reports in a successful response.
func (q Queues) send(ctx context.Context, url string, entries []types.SendMessageBatchRequestEntry) error {
	for attempt := 1; ; attempt++ {
		out, err := q.Client.SendMessageBatch(ctx, &sqs.SendMessageBatchInput{QueueUrl: &url, Entries: entries})
		if err != nil || len(out.Failed) == 0 {
			return err
		}
		if first := out.Failed[0]; attempt == sqsAttempts {
			return fmt.Errorf("SQS refused %d: %s: %s", len(out.Failed), aws.ToString(first.Code), aws.ToString(first.Message))
		}
		entries = slices.DeleteFunc(entries, func(entry types.SendMessageBatchRequestEntry) bool {
			return !slices.ContainsFunc(out.Failed, func(failed types.BatchResultErrorEntry) bool { return aws.ToString(failed.Id) == *entry.Id })
		})
	}
}
