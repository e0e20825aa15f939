//go:build unix

package soak

import (
	"bytes"
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// The promises, as a failure names them.
const (
	atMostOnce      = "no write runs twice"
	writesRecorded  = "no write without a record"
	approvalsOnce   = "an approval is needed, and is spent once"
	tenantsApart    = "nothing crosses tenants"
	blameStaysPut   = "one tenant cannot take a server from another"
	secretsStayPut  = "secrets stay put"
	truthfulAnswers = "answers and records tell the truth"
	nothingLeaks    = "memory and goroutines stay flat"
)

// broke fails the test. It shows only a promise's first few breaches.
func (s *soak) broke(promise, format string, args ...any) {
	name := "BROKEN: " + promise
	if s.tally.add(name); s.tally.get(name) <= 3 {
		s.t.Errorf("%s: %s", name, fmt.Sprintf(format, args...))
	}
}

// books are kept outside the gateway, so that it is not its own witness. Each is by nonce.
type books struct {
	received sync.Map // when an upstream ran the write
	approved sync.Map // set before the operator approves
	answers  sync.Map // the outcome that the caller of an unrepeated write was told
}

func (s *soak) receive(nonce, tool string) {
	s.tally.add(writesReceived)
	if _, again := s.received.LoadOrStore(nonce, time.Now()); again {
		s.broke(atMostOnce, "%s ran %s again", nonce, tool)
	}
	if _, approved := s.approved.Load(nonce); tool == "delete" && !approved {
		s.broke(approvalsOnce, "%s ran unapproved", nonce)
	}
}

func (s *soak) told(nonce string, reply gatetest.Reply) {
	if reply.Failure == nil {
		s.answers.Store(nonce, reply.Outcome())
	}
}

var secrets = []string{adminToken, plantedKey, plantedCredential, plantedPassword}

func (s *soak) findSecrets(place string, text []byte, secrets ...string) {
	for _, secret := range secrets {
		if at := bytes.Index(text, []byte(secret)); at >= 0 {
			s.broke(secretsStayPut, "%s holds %q", place, text[max(0, at-200):at+len(secret)])
		}
	}
}

// flat allows for a health check in progress, and for caches that were still filling.
func flat(before, after gauge) bool {
	return after.Goroutines <= before.Goroutines+4 && after.HeapBytes <= before.HeapBytes+1<<20
}

func (s *soak) checkFlat(before, after gauge) {
	s.t.Logf("the survivor went from %+v to %+v", before, after)
	if !flat(before, after) && !s.t.Failed() { // A failed soak does not wait for its instances to rest.
		s.broke(nothingLeaks, "from %+v to %+v", before, after)
	}
}

// A trail is what was recorded of one call.
type trail struct {
	intent, outcome *audit.Record
	logged          bool // the outcome, because the store failed
}

func (s *soak) checkStoreAndLog() {
	trails := map[string]*trail{}
	file := func(value []byte, logged bool) {
		record := new(audit.Record)
		assert.NoError(s.t, wire.Unmarshal(value, record))
		if !strings.HasPrefix(record.Action, "mcp:") {
			return
		}
		if record.Agent != record.Task || record.Tenant != tenantOf(record.Task) {
			s.broke(tenantsApart, "a call of %s is recorded as %s", record.Task, value)
		}
		if trails[record.Call] == nil {
			trails[record.Call] = &trail{}
		}
		if t := trails[record.Call]; record.Phase == audit.PhaseOutcome && t.outcome == nil {
			t.outcome, t.logged = record, logged
		} else if record.Phase == audit.PhaseIntent && !logged {
			t.intent = record
		}
	}
	s.eachItem(func(key store.Key, value []byte) {
		s.tally.add(itemsSearched)
		s.findSecrets("the store", fmt.Appendf(nil, "%v %s", key, value), secrets...)
		if strings.HasPrefix(key.Partition, "audit#") {
			file(value, false)
		}
	})
	for line := range bytes.Lines(s.cluster.logs()) {
		s.findSecrets("the log", line, secrets...)
		if bytes.Contains(line, []byte("panic")) {
			s.t.Errorf("the log holds %.4000s", line)
		}
		if entry, _ := wire.ParseObject(line); entry.Text("msg") == "audit write lost" {
			file([]byte(entry.Text("record")), true)
		}
	}
	s.checkWrites(trails)
}

// checkWrites holds the records to what the upstreams ran and the callers were told.
func (s *soak) checkWrites(trails map[string]*trail) {
	sent := map[string][]*trail{} // by nonce, the calls whose records allow that they were sent
	concluded, spent := map[string]bool{}, map[string]int{}
	for _, t := range trails {
		if t.outcome != nil {
			concluded[nonceIn(t.outcome)] = true
		}
		if t.intent == nil || t.outcome != nil && !t.outcome.Sent {
			continue
		}
		nonce := nonceIn(t.intent)
		if sent[nonce] = append(sent[nonce], t); agentOf(nonce) != t.intent.Agent {
			s.broke(tenantsApart, "%s was sent for %s", nonce, t.intent.Agent)
		}
		// An intent alone may have given its approval back before its instance died.
		if id := t.intent.Approval; id != "" && t.outcome != nil {
			if spent[id]++; spent[id] > 1 {
				s.broke(approvalsOnce, "approval %s was spent twice", id)
			}
		}
	}

	for nonce, at := range s.received.Range {
		found := sent[nonce.(string)]
		if !slices.ContainsFunc(found, func(t *trail) bool { return t.intent.Time.Before(at.(time.Time)) }) {
			s.broke(writesRecorded, "%s ran, and the store has no earlier intent of a call that was sent", nonce)
		} else if found[0].outcome == nil || found[0].logged {
			s.tally.add(loneIntents)
		}
	}
	for nonce, outcome := range s.answers.Range {
		_, ran := s.received.Load(nonce)
		maybe := slices.Contains([]any{"outcome_unknown", "upstream_error"}, outcome)
		surely := slices.Contains([]any{"ok", "tool_error", "too_large", fmt.Sprint(wire.CodeInternal)}, outcome)
		unchecked := outcome == fmt.Sprint(wire.CodeInternal) && !ran // turned away with 503, before it had a caller
		switch {
		case unchecked:
		case !maybe && ran != surely:
			s.broke(truthfulAnswers, "%s was told %s, and whether it ran is %t", nonce, outcome, ran)
		case !concluded[nonce.(string)]:
			s.broke(writesRecorded, "%s was told %s, which is in neither the store nor the log", nonce, outcome)
		}
	}
}

func nonceIn(record *audit.Record) string { return nonces.FindString(string(record.Arguments)) }

func sqlitePath(data string) string { return filepath.Join(data, "mcpgate.db") }

// eachItem reads every item of every table from beneath the gateway's own code.
func (s *soak) eachItem(visit func(key store.Key, value []byte)) {
	ctx := s.t.Context()
	if s.dynamo != nil {
		for _, table := range []string{s.dynamo.Config, s.dynamo.State, s.dynamo.Audit} {
			for pages := dynamodb.NewScanPaginator(s.dynamo.Client, &dynamodb.ScanInput{TableName: &table}); pages.HasMorePages(); {
				page, err := pages.NextPage(ctx)
				assert.NoError(s.t, err)
				for _, item := range page.Items {
					var value []byte
					if binary, ok := item["v"].(*types.AttributeValueMemberB); ok {
						value = binary.Value
					}
					text := func(name string) string { return item[name].(*types.AttributeValueMemberS).Value }
					visit(store.Key{Partition: text("pk"), Sort: text("sk")}, value)
				}
			}
		}
		return
	}
	db, err := sql.Open("sqlite", sqlitePath(s.data))
	assert.NoError(s.t, err)
	defer db.Close()
	rows, err := db.QueryContext(ctx, `SELECT pk, sk, value FROM config UNION ALL SELECT pk, sk, value FROM state UNION ALL SELECT pk, sk, value FROM audit`)
	assert.NoError(s.t, err)
	defer rows.Close()
	for rows.Next() {
		var key store.Key
		var value []byte
		assert.NoError(s.t, rows.Scan(&key.Partition, &key.Sort, &value))
		visit(key, value)
	}
	assert.NoError(s.t, rows.Err())
}
