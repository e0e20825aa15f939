package storetest

import (
	"bytes"
	"cmp"
	"hash/crc32"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	minidyn "github.com/truora/minidyn/server"
)

// partitions gives each partition a minidyn of its own. One for all would evaluate each query on every item of
// its table, and sort every key at each insert, under a lock that all requests share.
type partitions struct {
	empty *minidyn.Server // has the tables, and answers for a partition that was never written

	mu      sync.Mutex
	created map[string][]byte // the request that made each table
	servers map[partition]*minidyn.Server
}

type partition struct{ table, key string }

func newPartitions() *partitions {
	return &partitions{empty: minidyn.NewServer(), created: map[string][]byte{}, servers: map[partition]*minidyn.Server{}}
}

// dynamoRequest is as much of any request as says where it goes.
type dynamoRequest struct {
	TableName                            string
	Key, Item, ExpressionAttributeValues dynamoKey
	RequestItems                         map[string]struct{ Keys []jsontext.Value }
	Segment, TotalSegments               uint32
}

type dynamoKey struct {
	Attribute   struct{ S string } `json:"pk"`
	Placeholder struct{ S string } `json:":pk"`
}

func (p *partitions) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request dynamoRequest
	body, err := io.ReadAll(r.Body)
	if err = cmp.Or(err, json.Unmarshal(body, &request)); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	at := partition{request.TableName, cmp.Or(request.Key.Attribute.S, request.Item.Attribute.S, request.ExpressionAttributeValues.Placeholder.S)}
	switch _, op, _ := strings.Cut(r.Header.Get("X-Amz-Target"), "."); op {
	case "CreateTable":
		p.mu.Lock()
		defer p.mu.Unlock()
		p.created[at.table] = body
		forward(w, p.empty, op, body)
	case "DescribeTable", "GetItem", "Query", "DeleteItem", "PutItem", "UpdateItem":
		forward(w, p.serverOf(at, op == "PutItem" || op == "UpdateItem"), op, body)
	case "Scan", "BatchGetItem":
		checked := httptest.NewRecorder()
		if forward(checked, p.empty, op, body); checked.Code != http.StatusOK {
			forward(w, p.empty, op, body)
		} else if op == "Scan" {
			_ = json.MarshalWrite(w, struct{ Items []jsontext.Value }{p.scan(request, body)})
		} else {
			_ = json.MarshalWrite(w, struct{ Responses map[string][]jsontext.Value }{p.batchGet(request)})
		}
	default:
		http.Error(w, "the stand-in has no "+op, http.StatusBadRequest)
	}
}

func (p *partitions) serverOf(at partition, create bool) *minidyn.Server {
	p.mu.Lock()
	defer p.mu.Unlock()
	if table := p.created[at.table]; create && table != nil && p.servers[at] == nil {
		p.servers[at] = minidyn.NewServer()
		forward(httptest.NewRecorder(), p.servers[at], "CreateTable", table)
	}
	return cmp.Or(p.servers[at], p.empty)
}

// scan gives a whole segment as one page.
func (p *partitions) scan(request dynamoRequest, body []byte) (items []jsontext.Value) {
	p.mu.Lock()
	servers := maps.Clone(p.servers)
	p.mu.Unlock()
	for at, server := range servers {
		if at.table == request.TableName && crc32.ChecksumIEEE([]byte(at.key))%max(1, request.TotalSegments) == request.Segment {
			items = append(items, itemsOf(server, "Scan", body)...)
		}
	}
	return items
}

func (p *partitions) batchGet(request dynamoRequest) map[string][]jsontext.Value {
	found := map[string][]jsontext.Value{}
	for table, wanted := range request.RequestItems {
		for _, raw := range wanted.Keys {
			var key dynamoKey
			_ = json.Unmarshal(raw, &key) // The request has been checked.
			get, _ := json.Marshal(struct {
				TableName string
				Key       jsontext.Value
			}{table, raw})
			found[table] = append(found[table], itemsOf(p.serverOf(partition{table, key.Attribute.S}, false), "GetItem", get)...)
		}
	}
	return found
}

func itemsOf(server *minidyn.Server, op string, body []byte) []jsontext.Value {
	var reply struct {
		Item  jsontext.Value
		Items []jsontext.Value
	}
	recorder := httptest.NewRecorder()
	forward(recorder, server, op, body)
	if err := json.Unmarshal(recorder.Body.Bytes(), &reply); err != nil {
		panic(err)
	}
	if reply.Item.Kind() == '{' && string(reply.Item) != "{}" {
		return []jsontext.Value{reply.Item}
	}
	return reply.Items
}

func forward(w http.ResponseWriter, server *minidyn.Server, op string, body []byte) {
	server.ServeHTTP(w, &http.Request{Method: http.MethodPost, Header: http.Header{"X-Amz-Target": {op}}, Body: io.NopCloser(bytes.NewReader(body))})
}
