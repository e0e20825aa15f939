package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

// A fileStore is a Store that knows every key written to it.
type fileStore struct {
	*Store
	base    *storetest.Base
	written sync.Map
}

func newFileStore(base *storetest.Base) *fileStore {
	s := &fileStore{Store: &Store{Table: base.ConfigTable, Now: base.Clock.Now}, base: base}
	base.ConfigTable.Lose(func(op storetest.Op, key store.Key) error {
		if op.Writes() {
			s.written.Store(key, true)
		}
		return nil
	})
	return s
}

func (s *fileStore) put(text string) string {
	return assert.Must(s.PutOpenAPI(s.base.Context(), []byte(text)))
}

func naming(digests ...string) *Document {
	doc := &Document{}
	for i, digest := range digests {
		doc.Servers = append(doc.Servers, Server{ID: fmt.Sprint("s", i), OpenAPI: "api.yaml", OpenAPIDigest: digest})
	}
	return doc
}

func (s *fileStore) name(applied bool, digests ...string) error {
	return store.Retry(s.base.Context(), func() error {
		_, err := s.Save(s.base.Context(), assert.Must(s.Load(s.base.Context(), nil)), naming(digests...), "root", applied)
		return err
	})
}

// wantLeft lets all expire that will, and wants just these files to be left, each in one copy.
func (s *fileStore) wantLeft(t *testing.T, want ...string) {
	t.Helper()
	s.base.Clock.Advance(2 * unusedOpenAPIFor)
	var listed, copies []string
	for _, file := range assert.Must(s.OpenAPIFiles(t.Context())) {
		listed = append(listed, string(assert.Must(s.OpenAPI(t.Context(), file.Digest))))
	}
	s.written.Range(func(written, _ any) bool {
		if id, ok := strings.CutPrefix(written.(store.Key).Partition, "blob#"); ok {
			if data, err := (store.Blob{ID: id, Chunks: 1}).Read(t.Context(), s.Table); err != nil {
				s.written.Delete(written)
			} else if data[0] != '{' {
				copies = append(copies, string(data))
			}
		}
		return true
	})
	slices.Sort(listed)
	slices.Sort(copies)
	assert.Strings(t, listed, want...)
	assert.Strings(t, copies, want...)
}

func TestAFileLastsWhileItIsNamed(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		s := newFileStore(base)
		a, b := s.put("a"), s.put("b")
		s.put("unused")
		base.ConfigTable.Reset()
		assert.Equal(t, s.put("a"), a)
		assert.Equal(t, base.ConfigTable.Writes(), 0)

		assert.NoError(t, s.name(true, a, a))
		assert.NoError(t, s.name(false, b))
		s.wantLeft(t, "a", "b")
		assert.NoError(t, s.name(false))
		s.wantLeft(t, "a")
		assert.Equal(t, errors.Is(s.name(false, b), ErrNoOpenAPI), true)

		// One that was just dropped can be named again.
		assert.NoError(t, s.name(true))
		base.Clock.Advance(store.RetiredFor - time.Minute)
		assert.NoError(t, s.name(true, a))
		s.wantLeft(t, "a")
		assert.NoError(t, s.name(true))
		s.wantLeft(t)
	})
}

func TestStoringAFileAgainGivesTimeToNameIt(t *testing.T) {
	s := newFileStore(storetest.New(t))
	s.put("a")
	s.base.Clock.Advance(unusedOpenAPIFor - time.Second)
	a := s.put("a")
	s.base.Clock.Advance(store.RetiredFor)
	assert.NoError(t, s.name(true, a))
	s.wantLeft(t, "a")
}

func TestStoringAFileThatWasLostKeepsIt(t *testing.T) {
	s := newFileStore(storetest.New(t))
	a := s.put("a")
	assert.NoError(t, s.name(true, a))
	assert.NoError(t, s.Table.Delete(t.Context(), openAPIKey(a), store.Always))
	s.put("a")
	s.base.Clock.Advance(2 * unusedOpenAPIFor)
	assert.Equal(t, string(assert.Must(s.OpenAPI(t.Context(), a))), "a")
}

// atEachOperation runs a test of a race or a fault once for every operation on the store at which that can strike.
func atEachOperation(t *testing.T, prepare func(*fileStore), act func(*fileStore), strike func(*fileStore) error, check func(*fileStore)) {
	s := newFileStore(storetest.New(t))
	for at, struck := 1, true; struck; at++ {
		prepare(s)
		var count atomic.Int32
		s.base.ConfigTable.Fail(func(storetest.Op, store.Key) error {
			if int(count.Add(1)) == at {
				return strike(s)
			}
			return nil
		})
		act(s)
		s.base.ConfigTable.Fail(nil)
		if struck = int(count.Load()) >= at; struck {
			check(s)
		}
	}
}

func TestRacingSavesLoseNoFileAndLeaveNone(t *testing.T) {
	var a string
	named := func(s *fileStore) { a = s.put("a"); assert.NoError(t, s.name(true, a)) }
	stored := func(s *fileStore) { assert.NoError(t, s.name(true)); a = s.put("a") }
	add, drop := func(s *fileStore) { assert.NoError(t, s.name(true, a)) }, func(s *fileStore) { assert.NoError(t, s.name(true)) }
	for _, race := range [][3]func(*fileStore){{named, drop, add}, {named, add, drop}, {stored, add, drop}, {stored, add, add}, {stored, drop, add}} {
		atEachOperation(t, race[0], race[1], func(s *fileStore) error { race[2](s); return nil }, func(s *fileStore) {
			if len(assert.Must(s.Load(t.Context(), nil)).Document.Servers) > 0 {
				s.wantLeft(t, "a")
			} else {
				s.wantLeft(t)
			}
		})
	}
}

func TestTheNextSaveFinishesARetirementThatWasCutShort(t *testing.T) {
	atEachOperation(t,
		func(s *fileStore) { assert.NoError(t, s.name(true, s.put("a"))) },
		func(s *fileStore) {
			if live, err := s.Load(t.Context(), nil); err == nil {
				_, _ = s.Save(t.Context(), live, naming(), "root", true)
			}
		},
		func(*fileStore) error { return storetest.ErrDown },
		func(s *fileStore) {
			assert.NoError(t, s.name(true))
			s.wantLeft(t)
		})
}

func TestBasePathWarning(t *testing.T) {
	for _, test := range []struct {
		url   string
		named []string
		warns bool
	}{
		{"https://a.example", []string{"https://a.example/v1"}, true},
		{"https://a.example/apiv1", []string{"/v1"}, true},
		{"https://v1", []string{"v1"}, true},
		{"https://a.example/prod/v1/?x=1", []string{"./v1/"}, false},
		{"https://a.example/v2", []string{"/v1", "https://b.example/v2"}, false},
		{"https://a.example/prod", []string{"/v1", "https://b.example"}, false},
		{"https://a.example", []string{"/{version}"}, false},
		{"https://a.example", []string{"https://{region}.example/v1"}, true},
		{"https://a.example", nil, false},
	} {
		assert.Equal(t, (&Server{URL: test.url}).BasePathWarning(test.named) != "", test.warns, fmt.Sprint(test))
	}
}
