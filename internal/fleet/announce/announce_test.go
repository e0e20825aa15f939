package announce

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/servicediscovery"
	"github.com/aws/smithy-go/encoding/cbor"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/dns/dnsmessage"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

// fakeDNS answers on loopback with the records, or with the code that is stored.
func fakeDNS(t *testing.T, code *atomic.Int32, records ...*dnsmessage.SRVResource) *net.Resolver {
	t.Helper()
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	assert.NoError(t, err)
	t.Cleanup(func() { socket.Close() })
	go func() {
		for buffer := make([]byte, 1500); ; {
			n, from, err := socket.ReadFrom(buffer)
			var m dnsmessage.Message
			if err != nil || m.Unpack(buffer[:n]) != nil {
				return
			}
			m.Response, m.RecursionAvailable, m.RCode = true, true, dnsmessage.RCode(code.Load())
			for _, record := range records {
				if name := m.Questions[0].Name; m.RCode == dnsmessage.RCodeSuccess && name.String() == "_mcp._tcp.example.com." {
					m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: name, Class: dnsmessage.ClassINET}, Body: record})
				}
			}
			reply, _ := m.Pack()
			_, _ = socket.WriteTo(reply, from)
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", socket.LocalAddr().String())
	}}
}

// fakeCloudMap answers the real client on loopback.
func fakeCloudMap(t *testing.T, instances map[string]map[string]string) func(context.Context) (*servicediscovery.Client, error) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request, err := cbor.Decode(body)
		want := cbor.Map{"HealthStatus": cbor.String("ALL"), "MaxResults": cbor.Uint(1000), "NamespaceName": cbor.String("tools"), "ServiceName": cbor.String("mcp")}
		if diff := cmp.Diff(cbor.Value(want), request); err != nil || diff != "" {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
		var list cbor.List
		for id, attributes := range instances {
			encoded := cbor.Map{}
			for name, value := range attributes {
				encoded[name] = cbor.String(value)
			}
			list = append(list, cbor.Map{"InstanceId": cbor.String(id), "Attributes": encoded})
		}
		w.Header().Set("Smithy-Protocol", "rpc-v2-cbor")
		_, _ = w.Write(cbor.Encode(cbor.Map{"Instances": list}))
	}))
	t.Cleanup(server.Close)
	// The client puts data- before the endpoint's host, so the dialer must ignore the name.
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	}}
	client := servicediscovery.New(servicediscovery.Options{Region: "eu-west-1", BaseEndpoint: &server.URL, HTTPClient: &http.Client{Transport: transport}})
	return func(context.Context) (*servicediscovery.Client, error) { return client, nil }
}

func expect(t *testing.T, findings *Findings, doc *config.Document, want ...string) Report {
	t.Helper()
	report, err := findings.Load(t.Context(), config.NewView(doc))
	assert.NoError(t, err)
	var got []string
	for _, p := range report.Comparison.Proposals {
		got = append(got, fmt.Sprint(p.Change, " ", p.Server.ID, " ", p.Server.URL))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%+v (-want +got):\n%s", report.Sources, diff)
	}
	return report
}

func refresh(t *testing.T, findings *Findings, doc *config.Document, finder *Finder) {
	t.Helper()
	assert.NoError(t, findings.Refresh(t.Context(), config.NewView(doc), finder))
}

func TestDNS(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		var code atomic.Int32
		finder := &Finder{Resolver: fakeDNS(t, &code,
			&dnsmessage.SRVResource{Target: dnsmessage.MustNewName("Notes.example.com."), Port: 443},
			&dnsmessage.SRVResource{Target: dnsmessage.MustNewName("crm.example.com."), Port: 8443},
			&dnsmessage.SRVResource{Target: dnsmessage.MustNewName(".")})}
		findings := &Findings{State: base.StateTable, Now: base.Clock.Now}
		doc := &config.Document{Sources: []config.Source{{ID: "dns", Type: config.SourceDNS, Name: "_mcp._tcp.example.com"}}}
		const notes = "add notes https://notes.example.com/mcp"
		expect(t, findings, doc)

		refresh(t, findings, doc, finder)
		first := expect(t, findings, doc, "add crm https://crm.example.com:8443/mcp", notes)
		assert.NoError(t, first.Comparison.Proposals[0].Apply(doc))
		expect(t, findings, doc, notes)

		// An outage removes nothing.
		base.Clock.Advance(time.Hour)
		code.Store(int32(dnsmessage.RCodeServerFailure))
		refresh(t, findings, doc, finder)
		if status := expect(t, findings, doc, notes).Sources[0]; status.Error == "" || !status.Listed.Equal(first.Sources[0].Listed) || !status.Checked.After(status.Listed) {
			t.Errorf("got %+v", status)
		}

		code.Store(int32(dnsmessage.RCodeNameError))
		refresh(t, findings, doc, finder)
		expect(t, findings, doc, "remove crm https://crm.example.com:8443/mcp")

		doc.Sources[0].Name = "_mcp._tcp.example.org"
		expect(t, findings, doc)
	})
}

func TestCloudMap(t *testing.T) {
	finder := &Finder{CloudMap: fakeCloudMap(t, map[string]map[string]string{
		"task-2":     {"MCP_NAME": "notes", "AWS_INSTANCE_IPV4": "10.0.0.2", "AWS_INSTANCE_PORT": "8080"},
		"task-1":     {"MCP_NAME": "notes", "AWS_INSTANCE_IPV4": "10.0.0.1", "AWS_INSTANCE_PORT": "8080"},
		"six":        {"AWS_INSTANCE_IPV6": "fd00::1", "MCP_PATH": "sse"},
		"crm":        {"MCP_URL": "https://crm.example.com/v2"},
		"keyed":      {"MCP_URL": "https://crm.example.com/?token=hunter2"},
		"link-local": {"AWS_INSTANCE_IPV4": "169.254.1.1"},
	})}
	findings := &Findings{State: storetest.SQLite(t, time.Now).State, Now: time.Now}
	doc := &config.Document{
		Servers: []config.Server{{ID: "customers", URL: "https://crm.example.com/v1", Origin: "cloud-map:ecs/crm"}},
		Sources: []config.Source{
			{ID: "broken", Type: "unknown"},
			{ID: "ecs", Type: config.SourceCloudMap, Namespace: "tools", Service: "mcp", Scheme: "http", Network: config.NetworkPrivate},
		},
	}
	refresh(t, findings, doc, finder)
	report := expect(t, findings, doc, "move customers https://crm.example.com/v2", "add notes http://10.0.0.1:8080/mcp", "add six http://[fd00::1]/sse")
	if len(report.Comparison.Skipped) != 2 || report.Sources[0].Error == "" || report.Sources[1].Error != "" {
		t.Errorf("got %+v", report)
	}
	item, err := findings.State.Get(t.Context(), store.Key{Partition: partition, Sort: "ecs"})
	if err != nil || strings.Contains(string(item.Value), "hunter2") {
		t.Errorf("stored %s, %v", item.Value, err)
	}
}
