package fleet_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

// fakeSQS answers SendMessageBatch. It fails the job for the server "flaky" once, and the one for "refused" always.
type fakeSQS struct {
	mu     sync.Mutex
	flaked bool
	taken  map[string]string // queue and delay, by server
}

func (f *fakeSQS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in struct {
		URL     string `json:"QueueUrl"`
		Entries []struct {
			ID           string `json:"Id"`
			MessageBody  string
			DelaySeconds int
		}
	}
	if body, _ := io.ReadAll(r.Body); wire.Unmarshal(body, &in) != nil || len(in.Entries) > 10 {
		http.Error(w, "bad batch", http.StatusBadRequest)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var failed []string
	for _, entry := range in.Entries {
		var job fleet.Job
		_ = wire.Unmarshal([]byte(entry.MessageBody), &job)
		server := strings.Join(job.Servers, ",")
		if server == "refused" || server == "flaky" && !f.flaked {
			f.flaked = f.flaked || server == "flaky"
			failed = append(failed, fmt.Sprintf(`{"Id":%q,"Code":"InternalError","SenderFault":false}`, entry.ID))
			continue
		}
		f.taken[server] += fmt.Sprint(in.URL, " ", entry.DelaySeconds)
	}
	fmt.Fprintf(w, `{"Successful":[],"Failed":[%s]}`, strings.Join(failed, ","))
}

func TestQueues(t *testing.T) {
	fake, now := &fakeSQS{taken: map[string]string{}}, time.Now()
	server := httptest.NewServer(fake)
	defer server.Close()
	queues := fleet.Queues{
		Client:   sqs.New(sqs.Options{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: aws.AnonymousCredentials{}}),
		CheckURL: "checks", DiscoveryURL: "discoveries", Now: func() time.Time { return now },
	}
	jobs := []fleet.Job{
		{Kind: fleet.JobCheck, Servers: []string{"refused"}},
		{Kind: fleet.JobCheck, Servers: []string{"flaky"}, Due: now.Add(-time.Hour)},
		{Kind: fleet.JobDiscover, Servers: []string{"late"}, Due: now.Add(time.Hour)},
	}
	want := map[string]string{"flaky": "checks 0", "late": "discoveries 900"}
	for i := range 23 {
		id := fmt.Sprint("s", i)
		jobs, want[id] = append(jobs, fleet.Job{Kind: fleet.JobCheck, Servers: []string{id}, Due: now.Add(29500 * time.Millisecond)}), "checks 30"
	}
	if err := queues.Enqueue(t.Context(), jobs...); err == nil || !strings.Contains(err.Error(), "refused 1: InternalError") {
		t.Errorf("got %v", err)
	}
	fake.mu.Lock()
	defer fake.mu.Unlock()
	assert.Equal(t, fake.taken, want)
	if err := (fleet.Queues{Now: time.Now}).Enqueue(t.Context(), jobs[0]); err == nil {
		t.Error("a job with no queue passed as sent")
	}
}
