package console_test

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/store"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// writeIn has a client make a write in a run. It fails, and so fences the run.
func (g *twoTenants) writeIn(client gatetest.Client, name string) audit.Record {
	g.Helper()
	g.upstream.Handle("tools/call", func(c *upstreamtest.Call) { c.Reply(`{"isError":true,"content":[]}`) })
	client = client.With("Mcpgate-Run", name)
	g.Clock.Advance(time.Second)
	arguments := fmt.Sprintf(`{"id":%d}`, g.Clock.Now().Unix())
	g.Decide(strings.TrimPrefix(g.ask(client, "notes__delete_note", arguments), "approvals/"), true, "")
	return g.Recorded(func() { client.Call("notes__delete_note", arguments).Want(g, "tool_error") })
}

var runLink = regexp.MustCompile(`href="(audit/run\?[^"]*)"`)

func (p page) followRun() page {
	p.t.Helper()
	return p.get(html.UnescapeString(runLink.FindStringSubmatch(p.body)[1])).want(200)
}

func TestATimelineHoldsExactlyOneCallersRun(t *testing.T) {
	for _, released := range []bool{false, true} {
		t.Run(map[bool]string{false: "with ids", true: "as released"}[released], func(t *testing.T) {
			g := newTwoTenants(t)
			ci, owned := g.Client("ci"), g.Client("owned")
			growing := strings.Repeat("token=ab1 ", 12) // Masked, it is too long to keep whole.
			writes := []audit.Record{
				g.writeIn(ci, "ghp_"+strings.Repeat("a1B", 12)), g.writeIn(ci, "ghp_"+strings.Repeat("c2D", 12)),
				g.writeIn(ci, "reset-password:nightly"), g.writeIn(owned, "reset-password:nightly"),
				g.writeIn(ci, growing+"one"), g.writeIn(ci, growing+"two"),
			}
			writes = append(writes, g.writeIn(ci, writes[0].RunID))
			assert.Equal(t, writes[0].Run, writes[1].Run)
			if released {
				g.asReleased()
			}
			b := g.as("oncall")
			assert.Equal(t, len(runLink.FindAllString(b.get("audit/runs").body, -1)), len(writes))
			for i, own := range writes {
				fromRecord := b.get("audit/calls/" + own.Call).followRun()
				id := fromRecord.hidden("id")
				assert.Contains(t, b.get("audit/runs").body, "audit/run?id="+id)
				for _, p := range []page{fromRecord, b.get("audit/run?id=" + id), b.get("audit?run=" + id)} {
					assert.Contains(t, p.body, own.Call)
					for j, other := range writes {
						if j != i {
							p.lacks(other.Call)
						}
					}
				}
				b.post("audit/run", "id", id, "tenant", "acme", "seen", fromRecord.hidden("seen")).want(200, "Cleared the fence", "admin:run:clear")
			}
			b.get("audit/runs").lacks("fenced")
			b.get("audit/run?name=reset-password:nightly").want(200, "ci", "owned").lacks("Timeline")
		})
	}
}

// asReleased stores the records and runs as the first release did, when no holder had a version.
func (g *twoTenants) asReleased() {
	added := regexp.MustCompile(`"run_id":"[^"]*",`)
	g.editRecords(func(item store.Item) []byte { return added.ReplaceAll(item.Value, nil) })
	for _, item := range assert.Must(g.StateTable.Query(g.Context(), store.Range{Partition: "run#acme"})) {
		one := assert.Must(store.Decode[run.Run](item))
		_, caller, _ := strings.Cut(run.ID(identity.Caller{Tenant: "acme", Agent: one.Agent}, ""), "-")
		assert.NoError(g, g.StateTable.Delete(g.Context(), item.Key, store.Always))
		one.ID = one.ID[:len(one.ID)-len(caller)] + caller
		assert.Must(store.Save(g.Context(), g.StateTable, store.Key{Partition: item.Partition, Sort: one.ID}, one, item.Expires, store.Always))
	}
}

func TestARunAmongManyRecordsIsOnTheFirstPage(t *testing.T) {
	g := newTwoTenants(t)
	client := g.Client("ci").With("Mcpgate-Run", "sparse")
	others := func() {
		for range 5334 {
			g.Clock.Advance(time.Millisecond)
			assert.NoError(t, g.Audit.Write(t.Context(), &audit.Record{Action: "mcp:call:notes:get_note", Tenant: "acme", Outcome: audit.OutcomeOK}, 0))
		}
	}
	others()
	read := g.Recorded(func() { client.Call("notes__get_note", `{}`) })
	others()
	write := g.writeIn(client, "sparse")
	others()
	b := g.as("reader")
	for _, p := range []page{b.get("audit/runs").followRun(), b.get("audit?run=sparse")} {
		assert.Contains(t, p.want(200).lacks("Next page").body, read.Call, write.Call)
	}
}

func TestARunThatOnlyReadHasAPage(t *testing.T) {
	g := newTwoTenants(t)
	read := g.Recorded(func() { g.Client("ci").With("Mcpgate-Run", "look").Call("notes__get_note", `{}`) })
	other := g.Recorded(func() { g.Client("owned").With("Mcpgate-Run", "look").Call("notes__get_note", `{}`) })
	g.as("reader").get("audit/calls/"+read.Call).followRun().want(200, "has no write on file", "notes__get_note").lacks(other.Call)
}

func TestARunEndsWithItsHolder(t *testing.T) {
	g := newTwoTenants(t)
	old := g.writeIn(g.Client("ci"), "nightly")
	original := assert.Must(g.Config.Load(t.Context(), nil))
	replace := func(remove func(*config.Document)) {
		without := original.View.Document
		remove(&without)
		for _, doc := range []*config.Document{&without, &original.View.Document} {
			assert.Must(g.Config.Save(t.Context(), assert.Must(g.Config.Load(t.Context(), nil)), doc, "tester", true))
		}
		g.Forget()
	}
	replace(func(doc *config.Document) { doc.Agents = doc.Agents[1:] })

	b := g.as("acme-admin")
	b.get("audit/runs").want(200, "ended").lacks("fenced").followRun().want(200, "caller was removed", "Uncertain writes").lacks("Clear the fence")
	if fenced := assert.Must(g.Admin.ListRuns(t.Context(), gatetest.Operator, admin.RunQuery{Fenced: true})); len(fenced.Items) > 0 {
		t.Errorf("fenced: %+v", fenced.Items)
	}
	b.get("audit/calls/"+g.writeIn(g.Client("ci"), "nightly").Call).followRun().want(200, "is fenced").lacks(old.Call)

	replace(func(doc *config.Document) { doc.Tenants, doc.Agents, doc.Operators = nil, nil, nil })
	b = g.as("acme-admin")
	b.get("audit/runs").lacks("nightly")
	b.get("audit").lacks("nightly")
	b.get("audit/calls/" + old.Call).want(404)
	g.asAdmin().get("audit/calls/" + old.Call).want(200)
}
