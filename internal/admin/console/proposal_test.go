package console_test

import (
	"net/http"
	"net/url"
	"testing"
)

func TestOnlyTheTickedProposalsThatWereShownAreAccepted(t *testing.T) {
	g := newTwoTenants(t)
	const fetch = `{"name":"get_note","description":"Reads a note.","inputSchema":{"type":"object","properties":{"url":{"type":"string"}}}}`
	g.upstream.SetTools(fetch, deleteNote)
	g.Apply(`
servers: [{id: web, url: %q, network: private, enabled: true, allow_tools: [get_note, delete_note], read_only_tools: [get_note]}]
operators: [{id: reader, role: auditor}, {id: root, role: admin}]`, g.upstream.URL)
	g.as("reader").get("proposals").want(http.StatusOK, "destinations: [url]").lacks("Accept the ticked")

	root := g.as("root")
	shown := root.get("proposals?server=web").want(http.StatusOK, "untrusted: true", "destinations: [url]")
	accept := func(seen string) page {
		return root.send("POST", root.root+"proposals/accept", url.Values{
			"once": {root.get("proposals").hidden("once")}, "version": {shown.hidden("version")}, "server": {"web"}, "seen": {seen},
			"shown": {"web/get_note/untrusted", "web/get_note/destinations"}, "accept": {"web/get_note/untrusted"},
		})
	}
	accept("stale").want(http.StatusPreconditionFailed, "has changed since you saw it")
	accept(shown.hidden("seen")).want(http.StatusOK, "Accepted 1 proposal")
	root.get("proposals").want(http.StatusOK, "destinations: [url]").lacks("untrusted: true")
}
