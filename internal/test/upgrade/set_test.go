package upgrade

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/sqlite"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

// A set is a whole store. Its file has the facts on the first line, and an item on each of the rest.
type set struct {
	facts
	items []item
}

// facts are what the users of a store know about it. Its keys and tokens open nothing else.
type facts struct {
	Time   time.Time `json:"time"`
	Schema []string  `json:"sqlite_schema"`

	Config     string `json:"config"` // as exported
	AdminToken string `json:"admin_token"`
	Key        string `json:"key"`
	RevokedKey string `json:"revoked_key"`

	Session       string `json:"session"`
	AccessToken   string `json:"access_token"`
	Provider      string `json:"provider"`
	Login         string `json:"login"`
	RequestState  string `json:"request_state"` // spent
	Pending       string `json:"pending_approval"`
	Records       int    `json:"records"`
	ConsoleLink   string `json:"console_link"`            // unspent, from the root
	EndedSession  string `json:"console_cookie"`          // signed out
	StoredSession string `json:"stored_session,omitzero"` // from the second set on

	// From the fourth set on.
	ClientSession string `json:"client_session,omitzero"`
	Task          string `json:"task,omitzero"`
	Question      string `json:"question,omitzero"` // open

	MarkedKey string  `json:"marked_key,omitzero"` // from the fifth set on
	People    company `json:"people,omitzero"`     // from the sixth

	FinishedTask string `json:"finished_task,omitzero"` // with its result; from the ninth
}

// An item is a row. It is written and read beneath the tables' code, so that a change there shows too.
type item struct {
	Table     string         `json:"table"`
	Partition string         `json:"pk"`
	Sort      string         `json:"sk"`
	Expires   int64          `json:"ttl,omitzero"`
	Format    int64          `json:"format"`
	Version   string         `json:"version"`
	Counter   *int64         `json:"counter,omitzero"`
	JSON      jsontext.Value `json:"json,omitzero"`
	Binary    []byte         `json:"binary,omitzero"`
}

func (i item) value() []byte { return append(bytes.Clone(i.JSON), i.Binary...) }

// eachSet runs a subtest for each committed set.
func eachSet(t *testing.T, test func(*testing.T, set)) {
	for _, path := range setPaths(t) {
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, readSet(t, path)) })
	}
}

func setPaths(t *testing.T) []string {
	paths, _ := filepath.Glob("testdata/*.jsonl")
	if len(paths) == 0 {
		t.Fatal("testdata has no set")
	}
	return paths
}

func readSet(t *testing.T, path string) (s set) {
	first, rest, _ := bytes.Cut(assert.OK(os.ReadFile(path))(t), []byte("\n"))
	assert.NoError(t, wire.Unmarshal(first, &s.facts))
	for line := range bytes.Lines(rest) {
		var i item
		assert.NoError(t, wire.Unmarshal(line, &i))
		s.items = append(s.items, i)
	}
	return s
}

func (s set) encode() []byte {
	text := append(wire.MustMarshal(s.facts), '\n')
	for _, i := range s.items {
		text = append(append(text, wire.MustMarshal(i)...), '\n')
	}
	return text
}

// dump reads what has not expired of a SQLite file into the set.
func (s *set) dump(t *testing.T, path string) {
	db := assert.OK(sql.Open("sqlite", path))(t)
	defer db.Close()
	each := func(query string, scan func(*sql.Rows) error) {
		rows := assert.OK(db.Query(query))(t)
		defer rows.Close()
		for rows.Next() {
			assert.NoError(t, scan(rows))
		}
		assert.NoError(t, rows.Err())
	}
	each(`SELECT sql FROM sqlite_schema WHERE sql NOT NULL`, func(rows *sql.Rows) error {
		s.Schema = append(s.Schema, "")
		return rows.Scan(&s.Schema[len(s.Schema)-1])
	})
	for _, table := range []string{"config", "state", "audit"} {
		each(`SELECT pk, sk, ttl, format, version, counter, value FROM `+table+` ORDER BY pk, sk`, func(rows *sql.Rows) error {
			i := item{Table: table}
			err := rows.Scan(&i.Partition, &i.Sort, &i.Expires, &i.Format, &i.Version, &i.Counter, &i.Binary)
			if jsontext.Value(i.Binary).IsValid() {
				i.JSON, i.Binary = i.Binary, nil
			}
			if i.Expires == 0 || i.Expires > s.Time.Unix() {
				s.items = append(s.items, i)
			}
			return err
		})
	}
}

// onSQLite makes the file as the set's version did, and opens it with today's.
func (s set) onSQLite(t *testing.T, path string, now func() time.Time) store.Tables {
	db := assert.OK(sql.Open("sqlite", path))(t)
	tx := assert.OK(db.Begin())(t)
	for _, statement := range s.Schema {
		assert.OK(tx.Exec(statement))(t)
	}
	for _, i := range s.items {
		assert.OK(tx.Exec(`INSERT INTO `+i.Table+` (pk, sk, ttl, format, version, counter, value) VALUES (?, ?, ?, ?, ?, ?, ?)`,
			i.Partition, i.Sort, i.Expires, i.Format, i.Version, i.Counter, i.value()))(t)
	}
	assert.NoError(t, tx.Commit())
	assert.NoError(t, db.Close())
	return openSQLite(t, path, now)
}

func openSQLite(t *testing.T, path string, now func() time.Time) store.Tables {
	db := assert.OK(sqlite.Open(path, now))(t)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db.Tables()
}

// onDynamo spells the attributes as format 1 does.
func (s set) onDynamo(t *testing.T, now func() time.Time) store.Tables {
	server := storetest.StartDynamo(t)
	names := map[string]*string{"config": &server.Config, "state": &server.State, "audit": &server.Audit}
	text := func(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }
	number := func(n int64) types.AttributeValue {
		return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
	}
	for _, i := range s.items {
		attributes := map[string]types.AttributeValue{"pk": text(i.Partition), "sk": text(i.Sort), "f": number(i.Format), "w": text(i.Version)}
		if i.Expires != 0 {
			attributes["ttl"] = number(i.Expires)
		}
		if i.Counter != nil {
			attributes["n"] = number(*i.Counter)
		} else {
			attributes["v"] = &types.AttributeValueMemberB{Value: i.value()}
		}
		assert.OK(server.Client.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: names[i.Table], Item: attributes}))(t)
	}
	return server.Tables(now)
}

// onEach runs a subtest with the set in each store, and the clock where it stood.
func (s set) onEach(t *testing.T, test func(*testing.T, *routedGate)) {
	t.Run("sqlite", func(t *testing.T) {
		clock := clockAt(s.Time)
		test(t, newRoutedGate(t, s.onSQLite(t, filepath.Join(t.TempDir(), "mcpgate.db"), clock.Now), clock))
	})
	t.Run("dynamo", func(t *testing.T) {
		clock := clockAt(s.Time)
		test(t, newRoutedGate(t, s.onDynamo(t, clock.Now), clock))
	})
}

func clockAt(now time.Time) *storetest.Clock {
	clock := storetest.NewClock()
	clock.Set(now)
	return clock
}
