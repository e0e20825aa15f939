package admin

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/catalog"
)

// A compatibility is a server's entry beside the front door and what discovery found. Its findings are advice, and fail nothing.
type compatibility struct {
	server     *config.Server
	streams    bool
	protocol   upstream.Protocol // zero if it is not known
	operations operations        // likewise
}

// mayConflict reports whether an entry has a setting that a warning could be about.
func mayConflict(s *config.Server) bool {
	return s.AllowsQuestions() || s.Revision != "" || s.IsREST() && (s.Fixed != nil || len(s.ReadOnlyTools) > 0)
}

// older returns how the server speaks to clients before 2026-07-28, if it has a way of its own for them.
func (c compatibility) older() upstream.Protocol {
	if c.protocol.Revision.Modern() {
		return *cmp.Or(c.protocol.Older, &upstream.Protocol{})
	}
	return c.protocol
}

// onlyOlder reports that the gateway never speaks 2026-07-28 to the server.
func (c compatibility) onlyOlder() bool {
	return c.server.Revision.Older() || c.server.Transport == config.TransportSSE || config.Revision(c.protocol.Revision).Older()
}

// warnings names the settings that cannot work, each with the way out.
func (c compatibility) warnings() (warnings []string) {
	if asked, answered := wire.Revision(c.server.Revision), c.protocol.Revision; asked != "" && answered != "" && asked != answered {
		warnings = append(warnings, fmt.Sprintf("its revision is set to %s, and it answered with %s; set revision: %[2]s, or clear the setting", asked, answered))
	}
	if c.server.AllowsQuestions() {
		warnings = append(warnings, c.questionWarnings()...)
	}
	return append(warnings, c.operations.idle...)
}

// afterDiscovery gives the warnings that follow one, each with the server's name.
func (c compatibility) afterDiscovery() []string {
	return append(ofServer(c.server.ID, append(c.warnings(), c.unsafeReads()...)), c.basePathWarnings()...)
}

func (c compatibility) questionWarnings() (warnings []string) {
	const streamingDoor = "deploy with FrontDoor=url-streaming"
	older, allowed := c.older(), questionKeys(c.server)
	warn := func(format string, args ...any) {
		warnings = append(warnings, "it has "+allowed+", but "+fmt.Sprintf(format, args...))
	}
	switch {
	case c.onlyOlder() && !older.TakesCapabilities():
		warn("it fails if it is told what a client can answer, so it is not told, and asks nothing; remove that")
		return warnings
	case !c.streams && c.onlyOlder():
		warn("no client can be asked, since the front door does not stream and the server is not reached with 2026-07-28; %s", streamingDoor)
		return warnings
	case !c.streams:
		warn("the front door does not stream, so only 2026-07-28 clients of a 2026-07-28 server can be asked; for the others, %s", streamingDoor)
		return warnings
	case c.onlyOlder() && !c.server.Revision.Older() && older.Revision != "":
		warn("it speaks only %s, and so cannot ask a 2026-07-28 client; set revision: %[1]s and connect such clients to /mcp/servers/%s, where they fall back to an older revision", older.Revision, c.server.ID)
	}
	switch {
	case older.Stateful && c.server.Session != config.SessionClient:
		warn("questions that it sends on its standalone GET stream do not arrive; set session: client")
	case c.onlyOlder() && older.Transport == config.TransportStreamable && !older.Stateful:
		warn("it keeps no sessions, so it cannot learn what a client can answer, and may be unable to take an answer; run the server with sessions")
	}
	return warnings
}

func questionKeys(s *config.Server) string {
	var keys []string
	for key, set := range map[string]bool{"allow_elicitation": s.AllowElicitation, "allow_sampling": s.AllowSampling, "allow_roots": s.AllowRoots} {
		if set {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return strings.Join(keys, " and ")
}

// hints point to settings that would help. An entry that says session: caller has made its choice.
func (c compatibility) hints() (hints []string) {
	if c.server.ShownURL() != c.server.URL && !c.server.SignsIn() {
		hints = append(hints, "its URL seems to hold a key, which is kept unencrypted; to make it a secret, give the URL as it is shown to `mcpgate servers update --url`")
	}
	if c.server.Session == "" && c.older().Stateful {
		hints = append(hints, "it keeps sessions, and all of a caller's clients and runs share one; set session: client to give each its own, "+
			"or session: caller to keep this; see `mcpgate servers update --help`")
	}
	return hints
}

// strictWarnings name the tools that would refuse calls which their server takes: zod lists an argument with a default as required.
func (s serverView) strictWarnings(names []string) []string {
	if s.server.IsREST() {
		return nil // What a document requires is meant.
	}
	affected := slices.DeleteFunc(s.tools(names), func(t Tool) bool {
		served := s.served(t.Original)
		return s.server.CheckArguments == config.CheckLenient || served == nil || !requiresADefault(served)
	})
	if len(affected) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the schema of %s requires an argument that has a default, so a call without it is refused, though the server may take it; "+
		"to have it filled in, run `mcpgate servers update %s --check-arguments lenient`", enumerate(affected), s.server.ID)}
}

func requiresADefault(tool *catalog.Served) bool {
	definition, _ := wire.ParseObject(tool.Definition)
	input := definition.Object("inputSchema")
	var required []string
	_ = wire.Unmarshal(input.Get("required"), &required) // A schema may have none.
	properties := input.Object("properties")
	return slices.ContainsFunc(required, func(name string) bool {
		kind := properties.Object(name).Get("default").Kind()
		return kind != 0 && kind != 'n'
	})
}

// A storedProtocol is the protocol in one version of a catalog, which never changes, and its operations under one value of fixed.
type storedProtocol struct {
	blob, fixed string
	protocol    upstream.Protocol
	operations  operations
}

// compatibilityOf reads a server's catalog only if its entry leaves something to say, and then once for each version.
func (a *Admin) compatibilityOf(ctx context.Context, server *config.Server, head catalog.Head) compatibility {
	c := compatibility{server: server, streams: a.Streams}
	if head.Endpoint != server.Endpoint() || (server.Session != "" || server.IsREST()) && !mayConflict(server) {
		return c
	}
	cached, _ := a.protocols.Load(server.ID)
	stored, _ := cached.(storedProtocol)
	if stored.blob != head.Blob.ID || stored.fixed != string(server.Fixed) {
		found, err := a.Fleet.Catalogs.Get(ctx, server.ID)
		if err != nil || found == nil {
			return c // The entry alone still gives some advice.
		}
		stored = storedProtocol{head.Blob.ID, string(server.Fixed), found.Protocol, operationsOf(server, found)}
		a.protocols.Store(server.ID, stored)
	}
	if stored.protocol.Requested == server.Revision { // Otherwise what it answers to this entry is not known yet.
		c.protocol, c.operations = stored.protocol, stored.operations
	}
	return c
}

// compatibilityWarnings are those of the servers that a draft changes, or of all those in a file.
func (a *Admin) compatibilityWarnings(ctx context.Context, r *request, d *draft) []string {
	if r.limited() || !slices.ContainsFunc(d.Servers, func(s config.Server) bool { return mayConflict(&s) }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx, 2*longestReview)/2)
	defer cancel()
	heads, _ := a.Fleet.Catalogs.Heads(ctx, "", "") // An edit must work on a bad day too.
	servers := r.nextView(d.Document).Servers
	warnings := make([][]string, len(servers))
	_ = parallel(servers, func(i int, server config.Server) error {
		if !mayConflict(&server) || !d.isFile && reflect.DeepEqual(r.View.Server(server.ID), &server) {
			return nil
		}
		c, was := a.compatibilityOf(ctx, &server, heads[server.ID]), cmp.Or(r.View.Server(server.ID), &config.Server{})
		if !sameOperations(was, &server) {
			c.operations.idle = nil // The discovery that follows will tell.
		}
		warnings[i] = ofServer(server.ID, append(c.warnings(), c.unsafeReads(was.ReadOnlyTools...)...))
		return nil
	})
	return slices.Concat(warnings...)
}

// ofServer puts a server's name before warnings that are shown apart from it.
func ofServer(id string, warnings []string) []string {
	for i, warning := range warnings {
		warnings[i] = "server " + id + ": " + warning
	}
	return warnings
}
