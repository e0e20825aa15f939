//go:build unix

package soak

import (
	"bytes"
	"cmp"
	"database/sql"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/test/assert"
)

// A trail is what was recorded of one call.
type trail struct {
	call, caller, approval string
	intended               time.Time // when its first intent was stored

	outcome   string
	concluded time.Time
	sent      bool
	stored    bool // the outcome, which is otherwise only in the log
}

// file enters a record in the books. It may be given the same one again.
func (s *soak) file(value []byte, stored bool) {
	var r audit.Record
	if err := wire.Unmarshal(value, &r); err != nil {
		s.t.Errorf("the record %.2000q: %v", value, err)
	}
	kind, _, _ := strings.Cut(r.Action, ":")
	if kind == "admin" {
		return
	}
	caller, _, _ := strings.Cut(cmp.Or(r.Agent, r.Person), "@")
	if caller != r.Task || r.Tenant != tenantOf(r.Task) {
		s.broke(tenantsApart, "a call of %s is recorded as %s", r.Task, value)
	}
	nonce := nonces.Find(r.Arguments)
	if nonce == nil || kind == audit.ActionQuestion {
		return
	}
	s.books.enter(string(nonce), func(e *entry) {
		at := slices.IndexFunc(e.trails, func(t *trail) bool { return t.call == r.Call })
		if at < 0 {
			at, e.trails = len(e.trails), append(e.trails, &trail{call: r.Call, caller: caller})
		}
		t := e.trails[at]
		// An answer has one record, which comes before it is passed on.
		if stored && (r.Phase == audit.PhaseIntent || kind == audit.ActionAnswer) && (t.intended.IsZero() || r.Time.Before(t.intended)) {
			t.intended, t.approval = r.Time, r.Approval
		}
		if r.Phase != audit.PhaseOutcome {
			return
		}
		if t.outcome != "" && !t.concluded.Equal(r.Time) {
			s.broke(truthfulAnswers, "the call %s of %s has two outcomes: %s and %s", r.Call, nonce, t.outcome, r.Outcome)
		}
		t.outcome, t.concluded, t.sent, t.stored = r.Outcome, r.Time, r.Sent, t.stored || stored
	})
}

func (s *soak) readLogLine(line []byte) {
	s.findSecrets("the log", line, secrets...)
	if bytes.Contains(line, []byte("panic")) {
		s.broke(nothingPanics, "%.4000s", line)
	}
	if bytes.Contains(line, []byte(`"audit write lost"`)) {
		if entry, err := wire.ParseObject(line); err == nil { // A kill can cut a line.
			s.file([]byte(entry.Text("record")), false)
		}
	}
}

// readStore reads from beneath the gateway's own code.
func (s *soak) readStore() {
	visit := func(key store.Key, value []byte) {
		s.tally.add(itemsSearched)
		s.findSecrets("an item of the store", slices.Concat([]byte(key.Partition+" "+key.Sort+" "), value), secrets...)
		if strings.HasPrefix(key.Partition, "audit#") {
			s.file(value, true)
		}
	}
	if s.dynamo != nil {
		s.scanDynamo(visit)
	} else {
		s.scanSQLite(visit)
	}
}

func (s *soak) scanDynamo(visit func(key store.Key, value []byte)) {
	const segments = 16
	for _, table := range []string{s.dynamo.Config, s.dynamo.State, s.dynamo.Audit} {
		for segment := range int32(segments) {
			input := &dynamodb.ScanInput{TableName: &table, Segment: &segment, TotalSegments: new(int32(segments))}
			for pages := dynamodb.NewScanPaginator(s.dynamo.Client, input); pages.HasMorePages(); {
				for _, item := range assert.OK(pages.NextPage(s.t.Context()))(s.t).Items {
					var value []byte
					if binary, ok := item["v"].(*types.AttributeValueMemberB); ok {
						value = binary.Value
					}
					text := func(name string) string { return item[name].(*types.AttributeValueMemberS).Value }
					visit(store.Key{Partition: text("pk"), Sort: text("sk")}, value)
				}
			}
		}
	}
}

func sqlitePath(data string) string { return filepath.Join(data, "mcpgate.db") }

// scanSQLite leaves out the audit table's rows that it has read before.
func (s *soak) scanSQLite(visit func(key store.Key, value []byte)) {
	db := assert.OK(sql.Open("sqlite", "file:"+sqlitePath(s.data)+"?_pragma=busy_timeout(60000)"))(s.t)
	defer db.Close()
	rows := assert.OK(db.QueryContext(s.t.Context(), `SELECT 0, pk, sk, value FROM config UNION ALL SELECT 0, pk, sk, value FROM state
		UNION ALL SELECT rowid, pk, sk, value FROM audit WHERE rowid > ?`, s.lastRow))(s.t)
	defer rows.Close()
	for rows.Next() {
		var row int64
		var key store.Key
		var value []byte
		assert.NoError(s.t, rows.Scan(&row, &key.Partition, &key.Sort, &value))
		if visit(key, value); strings.HasPrefix(key.Partition, "audit#") { // Another row may be deleted, and its number used again.
			s.lastRow = max(s.lastRow, row)
		}
	}
	assert.NoError(s.t, rows.Err())
}
