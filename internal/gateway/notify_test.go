package gateway_test

import (
	"fmt"
	"testing"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// chatty answers each call after one notification of each kind.
func chatty(c *upstreamtest.Call) {
	c.Notify("notifications/progress", `{"progressToken":"another","progress":0.25}`)
	c.Progress(`"progress":0.50`)
	c.Notify("notifications/message", `{"level":"debug","data":1}`)
	c.Notify("notifications/message", `{"level":"error","data":2}`)
	c.Notify("notifications/resources/updated", `{"uri":"file:///private"}`)
	c.Text("done")
}

func wantNotifications(t *testing.T, reply gatetest.Reply, want ...string) {
	t.Helper()
	var got []string
	for _, n := range reply.Want(t, "ok").Notifications {
		got = append(got, string(n.Params.JSON()))
	}
	assert.Strings(t, got, want...)
}

const debugLog, errorLog = `{"level":"debug","data":1}`, `{"level":"error","data":2}`

func TestOnlyTheNotificationsThatWereAskedForAreRelayed(t *testing.T) {
	t.Parallel()
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		t.Parallel()
		s.SetTools(gatetest.Tools("get")...)
		s.Handle(call, chatty)
		g := gatetest.New(t)
		older := gatetest.Setup{}.Apply(g, s)
		get := func(c gatetest.Client, meta string) gatetest.Reply {
			return c.Send(call, `{"name":"notes__get","_meta":{`+meta+`}}`)
		}
		modern := older.Modern("")
		wantNotifications(t, get(modern, ""))
		wantNotifications(t, get(modern, `"progressToken":9007199254740993`), `{"progressToken":9007199254740993,"progress":0.50}`)
		wantNotifications(t, get(modern, `"io.modelcontextprotocol/logLevel":"warning"`), errorLog)
		get(modern, `"io.modelcontextprotocol/logLevel":"loud"`).Want(t, "-32602")

		wantNotifications(t, get(older, ""), debugLog, errorLog)
		older.Send("logging/setLevel", `{"level":"loud"}`).Want(t, "-32602")
		older.Send("logging/setLevel", `{"level":"warning"}`).Want(t, "ok")
		wantNotifications(t, get(older.On(g.Instance()), ""), errorLog)
		wantNotifications(t, get(g.Client("other"), ""), debugLog, errorLog)
	})
}

func TestNotificationsAreRedactedAndMappedBack(t *testing.T) {
	t.Parallel()
	const credential, token = "upstream-credential-4f9a1c7e", "ghp_plantedPlantedPlantedPlanted0123456789"
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateless)
	g.Env["TOKEN"] = credential
	client := gatetest.Setup{Server: "headers: {Authorization: 'Bearer ${TOKEN}'}\nsandbox: {root: '/srv/{tenant}'}\ntools: {get: {paths: [path]}}"}.Apply(g, s)
	said := fmt.Sprintf(`"read /srv/acme/a with %s and %s"`, credential, token)
	s.Handle(call, func(c *upstreamtest.Call) {
		c.Notify("notifications/progress", `{"progressToken":1,"message":`+said+`}`)
		c.Notify("notifications/message", `{"level":"info","data":{"password":"hunter2","text":`+said+`}}`)
		c.Text("done")
	})
	const told = `"read /workspace/a with [REDACTED] and [REDACTED]"`
	wantNotifications(t, client.Send(call, `{"name":"notes__get","_meta":{"progressToken":1}}`),
		`{"progressToken":1,"message":`+told+`}`, `{"level":"info","data":{"password":"[REDACTED]","text":`+told+`}}`)
}
