package console_test

import (
	"bytes"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/store"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// editRecords passes change each stored record of this quarter, and stores what it returns.
func (g *twoTenants) editRecords(change func(store.Item) []byte) {
	g.Settle()
	now := g.Clock.Now().UTC()
	for shard := range 32 {
		partition := fmt.Sprintf("audit#%dq%d#%02d", now.Year(), (now.Month()+2)/3, shard)
		for _, item := range assert.Must(g.AuditTable.Query(g.Context(), store.Range{Partition: partition})) {
			item.Value = change(item)
			assert.Must(g.AuditTable.Put(g.Context(), item, store.Always))
		}
	}
}

func TestAFilterMatchesOrNamesTheCause(t *testing.T) {
	g := newTwoTenants(t)
	g.Clock.Set(g.Clock.Now().Truncate(time.Minute).Add(90 * time.Second))
	g.upstream.Handle("tools/call", func(c *upstreamtest.Call) { c.Reply(`{"isError":true,"content":[]}`) })
	g.Client("ci").With("Mcpgate-Flow", "beta").Call("notes__get_note", `{}`).Want(t, "tool_error")
	g.ask(g.Client("rival-bot").With("Mcpgate-Flow", "rival-flow"), "rival-vault__delete_note", `{}`)
	g.Settle()
	b, minute, day := g.as("reader"), g.Clock.Now().UTC().Format("2006-01-02T15:04"), g.Clock.Now().UTC().Format(time.DateOnly)

	for _, filter := range []string{
		"since=" + minute + "&until=" + minute, "since=" + day + "&until=" + day, "outcome=tool+error", "outcome=Tool-Error+",
		"tool=get_note+", "flow=+beta", "tenant=Acme", "agent=CI+", "server=Notes",
	} {
		b.get("audit?"+filter).want(200, "notes__get_note")
	}
	for filter, cause := range map[string]string{
		"flow=Beta":                  `No record has the flow "Beta". Did you mean "beta"?`,
		"tool=get":                   `No record has the tool "get". A filter takes a whole name.`,
		"outcome=broken":             `No record has the outcome "broken".`,
		"tenant=nobody":              `No record of the tenant "nobody" is in the log.`,
		"until=2001-01-01":           "No record is dated in that period.",
		"agent=rival-bot&flow=beta":  "No record has that agent and flow together, though each matches some.",
		"action=mcp:read:&agent=ci+": `No record has an action that starts with "mcp:read:".`,
	} {
		b.get("audit?"+filter).want(200, cause)
	}
	refused := b.get("audit?action=mcp:call:&since="+minute+"&until=2001-01-01").want(400, "Since is later than the one in Until")
	assert.Contains(t, refused.body, `name="since" value="`+minute+`"`, `name="until" value="2001-01-01T23:59"`, "<option selected>mcp:call:")

	exact := admin.RecordQuery{Action: "mcp:", Until: g.Clock.Now().Truncate(time.Minute)}
	if page := assert.Must(g.Admin.Records(t.Context(), gatetest.Operator, exact)); len(page.Records) != 0 || page.Why == "" {
		t.Errorf("up to an instant before the calls: %+v", page)
	}

	limited := g.as("acme-admin")
	limited.get("audit?tenant=ACME").want(200, "notes__get_note")
	for _, field := range []string{"flow", "tenant", "agent"} {
		told := func(name string) string {
			return strings.ReplaceAll(limited.get("audit?"+field+"="+url.QueryEscape(name)).text(), name, "")
		}
		for _, name := range []string{"Rival", "Rival-Flow", "Rival-Bot"} {
			assert.Equal(t, told(name), told("Unheard-of"), field, name)
		}
	}
}

func TestARefusalWhileSwitchedOffConfirmsNoOtherTenantsServer(t *testing.T) {
	g := newTwoTenants(t)
	g.as("oncall").post("switch", "to", "off").want(200)
	record := g.Recorded(func() { g.Client("ci").Call("rival-vault__delete_note", `{}`) })
	g.as("acme-admin").get("audit/calls/" + record.Call).want(200).lacks("servers/rival-vault")
}

func TestADamagedRecordSaysWhatIsUnknown(t *testing.T) {
	g := newTwoTenants(t)
	b, client := g.as("oncall"), g.Client("ci")
	read := g.Recorded(func() { client.Call("notes__get_note", `{}`) })
	request := g.ask(client, "notes__delete_note", `{}`)
	b.get(request).form(request + "/approve").press().want(200)
	write := g.Recorded(func() { client.Call("notes__delete_note", `{}`).Want(t, "ok") })
	b.get("audit/calls/"+write.Call).want(200, "Approved byoncall", "Sentyes")
	var exported bytes.Buffer
	assert.NoError(t, audit.WriteCSV(&exported, audit.Rows([]audit.Record{write})))
	assert.Contains(t, exported.String(), ",summary,truncated,approved_by,", ",false,oncall,")

	g.editRecords(func(item store.Item) []byte {
		if strings.HasSuffix(item.Sort, read.Call+"#o") || strings.HasSuffix(item.Sort, write.Call+"#o") {
			return item.Value[:20]
		}
		return item.Value
	})
	assert.Contains(t, b.get("audit?outcome=unreadable").body, `href="audit/calls/`+read.Call+`"><bdi>A damaged record`)
	b.get("audit/calls/"+read.Call).want(200, "whether it was sent and how it ended are unknown", "Sentunknown").lacks("By ")
	g.as("acme-admin").get("audit/calls/"+write.Call).want(200, "notes__delete_note unreadable", "The rest is from its intent", "Sentunknown")
	g.as("acme-admin").get("audit/calls/" + read.Call).want(404)
}

func TestVerifyingALogWithNothingSealedSaysSo(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	g.Client("ci").Call("notes__get_note", `{}`)
	g.Settle()
	for range 2 { // with no chain, then with an empty seal
		b.post("audit/seals").want(200, "Nothing was checked", "Not sealed yet: 1.").lacks("No problem was found")
		if v := assert.Must(g.Admin.Verify(t.Context(), gatetest.Operator, admin.VerifyInput{})); !v.NothingChecked {
			t.Errorf("verification %+v", v)
		}
		assert.Must(g.Seal(t.Context()))
	}
}

func TestAFastClockIsReportedAsWhatItIs(t *testing.T) {
	g := newTwoTenants(t)
	client := g.Client("ci")
	g.Clock.Advance(time.Hour)
	early := g.Recorded(func() { client.Call("notes__get_note", `{}`) })
	assert.Must(g.Seal(t.Context()))
	g.Clock.Advance(-time.Hour)
	client.Call("notes__get_note", `{}`).Want(t, "ok")
	g.Settle()
	g.Clock.Advance(20 * time.Minute)
	assert.Must(g.Seal(t.Context()))

	b := g.asAdmin()
	b.get("audit").want(200, "sealed by a clock that read", "in the future notes__get_note")
	b.get("audit/calls/"+early.Call).want(200, "This record is dated in the future")
	b.post("audit/seals").want(200, "No problem was found", "Dated in the future: 1.", "was then set back")
}
