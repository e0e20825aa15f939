//go:build unix

package growth

import (
	"fmt"
	"math/rand/v2"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/test/assert"
)

const (
	day   = 24 * time.Hour
	month = 30 * day
	// callsPerRun is how many of an agent's calls in a row share a run.
	callsPerRun = 10
)

func init() {
	operations = append(operations,
		operation{"runs list", with(addRuns, command("runs", "list"))},
		operation{"Runs page", with(addRuns, page("audit/runs"))},
		operation{"an agent's month", with(addLog, lastMonth(admin.RecordQuery{Agent: agentID(7)}, 100))},
		operation{"a person's month", with(addLog, lastMonth(admin.RecordQuery{Person: actsFor(8)}, 100))},
		operation{"a run's month", with(addLog, lastMonth(admin.RecordQuery{Run: runName(7, 0)}, callsPerRun))},
		operation{"a tenant's month", with(addLog, lastMonth(admin.RecordQuery{Tenant: tenantID(7)}, 100*agentsPerTenant))},
		operation{"an idle agent's month", with(addLog, lastMonth(admin.RecordQuery{Agent: "nobody"}, 0))},
		operation{"Fleet page for 30 days", with(addLog, page("?period=30d"))},
		operation{"detailed rollups for 7 days", with(addLog, rollups(7*day))},
		operation{"detailed rollups for 92 days", with(addLog, rollups(92*day))},
		operation{"listing behind expired records", with(addExpired, oldestRecord)},
	)
}

// with has an operation run on a fixture that add has filled.
func with(add func(*fixture), prepare func(*fixture) func()) func(*fixture) func() {
	return func(f *fixture) func() {
		add(f)
		return prepare(f)
	}
}

func actsFor(agent int) string { return fmt.Sprintf("person%d@example.com", agent) }

func runName(agent, n int) string { return fmt.Sprintf("job-%d-%d", agent, n) }

func callerOf(agent int) identity.Caller {
	return identity.Caller{Tenant: tenantID(agent / agentsPerTenant), Agent: agentID(agent)}
}

// addRuns gives each agent two runs of three writes.
func addRuns(f *fixture) {
	f.once("runs", func() {
		runs := run.Store{State: f.Unwatched.State, Now: f.Clock.Now}
		for n := range 6 * f.agents() {
			agent := n % f.agents()
			marker := assert.OK(runs.Mark(f.Context(), callerOf(agent), runName(agent, n/f.agents()%2), audit.NewID(f.Clock.Now()), "s000__"+toolName(1), f.Clock.Now().Add(time.Minute)))(f)
			assert.NoError(f, runs.Settle(f.Context(), marker, audit.OutcomeOK, false))
		}
	})
}

// writeMonth writes 100 reads for each agent, evenly over the month before end. Every other agent acts for a person, and the rest name runs.
func (f *fixture) writeMonth(end time.Time, retention time.Duration) {
	random, at := rand.New(rand.NewPCG(1, 2)), end.Add(-month)
	log := &audit.Log{Table: f.Unwatched.Audit, Now: func() time.Time { return at }}
	for round := range 100 {
		for _, agent := range random.Perm(f.agents()) {
			caller, server := callerOf(agent), serverID(random.IntN(f.servers()))
			r := audit.Record{
				Action: "mcp:call:" + server + ":" + toolName(0), Tenant: caller.Tenant, Agent: caller.Agent, Server: server, Tool: server + "__" + toolName(0),
				Name: toolName(0), Effect: "read", Target: "https://" + server + ".example.com/mcp", Arguments: []byte(`{"text":"hello"}`), ArgumentsDigest: wire.Digest(nil),
				Outcome: audit.OutcomeOK, Sent: true, DurationMS: 200 * random.ExpFloat64(), ResultDigest: wire.Digest(nil), ResultBytes: 60, Summary: `{"text":"hello"}`,
			}
			if agent%2 == 0 {
				r.Person, r.Issuer, r.Subject = actsFor(agent), "https://login.example.com", fmt.Sprint("subject-", agent)
			} else {
				r.Run = runName(agent, round/callsPerRun)
				r.RunID = run.ID(caller, r.Run)
			}
			assert.NoError(f, log.Write(f.Context(), &r, retention))
			at = at.Add(month / time.Duration(100*f.agents()))
		}
	}
}

// addLog adds a month of sealed records.
func addLog(f *fixture) {
	f.once("log", func() {
		f.writeMonth(f.Clock.Now(), 0)
		for more := true; more; {
			more = assert.OK(f.Seal(f.Context()))(f).More
		}
	})
}

// addExpired adds as many records before that month, which have expired and are not swept.
func addExpired(f *fixture) {
	f.once("expired", func() { f.writeMonth(f.Clock.Now().Add(-month-day), month) })
}

func lastMonth(q admin.RecordQuery, want int) func(*fixture) func() {
	return func(f *fixture) func() {
		q.Since, q.Limit = f.Clock.Now().Add(-month-day), audit.MaxLimit
		return func() {
			found := 0
			for _, err := range f.client().AllRecords(f.Context(), q) {
				assert.NoError(f, err)
				found++
			}
			assert.Equal(f, found, want, "records")
		}
	}
}

func oldestRecord(f *fixture) func() {
	return func() {
		for _, err := range f.client().AllRecords(f.Context(), admin.RecordQuery{OldestFirst: true}) {
			assert.NoError(f, err)
			return
		}
		f.Fatal("no record was listed")
	}
}

// rollups is the operation of reading every page.
func rollups(period time.Duration) func(*fixture) func() {
	return func(f *fixture) func() {
		return func() {
			q := admin.RollupQuery{Since: f.Clock.Now().Add(-period), Detail: true}
			for more := true; more; more = q.Cursor != "" {
				q.Cursor = assert.OK(api.Rollups(f.Context(), f.client(), q))(f).Next
			}
		}
	}
}
