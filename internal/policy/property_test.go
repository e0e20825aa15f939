package policy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

var (
	// With these ids and names, joining and splitting at the separator is tempting and wrong.
	serverIDs = []string{"a", "a_", "ab"}
	toolNames = []string{"get", "put", "delete", "a.b", "a__b"}
	scopes    = []string{"x", "y"}
	skillIDs  = []string{"s", "t"}
	levels    = []config.ApprovalLevel{config.ApproveDestructive, config.ApproveWrite, config.ApproveAll}
)

// A situation is a random configuration with one request in it.
type situation struct {
	*rand.Rand
	doc         config.Document
	caller      identity.Caller
	restriction Restriction
}

func (s *situation) some(from []string, inTen int) []string {
	return slices.DeleteFunc(slices.Clone(from), func(string) bool { return s.IntN(10) >= inTen })
}

func newSituation(seed uint64) *situation {
	s := &situation{Rand: rand.New(rand.NewPCG(seed, 1))}
	var public []string
	names := config.NewView(&s.doc)
	for _, id := range serverIDs {
		server := config.Server{
			ID: id, Enabled: s.IntN(6) > 0, AllowTools: s.some(toolNames, 8), Tools: map[string]config.Tool{},
			AllowPrompts: s.some([]string{"p"}, 8), AllowResources: s.some([]string{"ui://", "doc://"}, 8),
		}
		server.ReadOnlyTools = s.some(server.AllowTools, 4)
		for _, name := range toolNames {
			server.Tools[name] = config.Tool{Scopes: s.some(scopes, 2), Targets: s.some([]string{"url"}, 2)}
			public = append(public, names.PublicName(id, name))
		}
		s.doc.Servers = append(s.doc.Servers, server)
	}
	for _, id := range []string{"ours", "theirs"} {
		s.doc.Tenants = append(s.doc.Tenants, config.Tenant{
			ID: id, AllowServers: s.some(serverIDs, 4), AllowTools: s.some(public, 3),
			RequireApproval: levels[s.IntN(3)], TargetScope: s.some([]string{"example.com", "other.example"}, 7),
		})
	}
	for _, id := range skillIDs {
		skill := config.Skill{ID: id, Tools: s.some(public, 6), Scopes: s.some(scopes, 2), Overrides: map[string]config.ToolOverride{}}
		for _, name := range s.some(skill.Tools, 3) {
			effect := []config.Effect{"", config.EffectRead, config.EffectWrite, config.EffectDestructive}[s.IntN(4)]
			skill.Overrides[name] = config.ToolOverride{Effect: effect, RequireApproval: s.IntN(3) == 0, Scopes: s.some(scopes, 2)}
		}
		s.doc.Skills = append(s.doc.Skills, skill)
	}
	s.caller = identity.Caller{Tenant: "ours", Agent: "agent", Scopes: s.some(scopes, 7), Skills: s.some(skillIDs, 4)}
	return s
}

// freedoms scores each thing in the situation, from 0 (hidden) to 4 (allowed as a declared read).
func (s *situation) freedoms() map[string]int {
	cd := compileDocument(&s.doc)
	access, scores := cd.For(s.caller, s.restriction), map[string]int{}
	score := func(seen bool, d Decision) int {
		return slices.Index([]bool{!seen, d.Refusal != nil, d.Approval != "", !d.DeclaredRead, true}, true)
	}
	for _, id := range serverIDs {
		server := cd.Server(id)
		for _, name := range toolNames {
			d := access.Decide(Call{Server: server, Tool: name, Arguments: jsontext.Value(`{"url":"example.com"}`)})
			scores[id+" "+name] = score(access.Sees(server, name) || d.Refusal == nil, d)
		}
		scores[id+" prompt"] = score(access.SeesPrompt(server, "p"), access.DecideRead(Read{Server: server, Name: "p", IsPrompt: true}))
		for _, uri := range []string{"ui://x", "doc://x"} {
			scores[id+" "+uri] = score(access.SeesResource(server, uri), access.DecideRead(Read{Server: server, Name: uri}))
		}
	}
	return scores
}

var narrowings = map[string]func(s *situation){
	"read-only request": func(s *situation) { s.restriction.ReadOnly = true },
	"read-only agent":   func(s *situation) { s.caller.ReadOnly = true },
	"skill endpoint":    func(s *situation) { s.restriction.Skill = skillIDs[s.IntN(2)] },
	"fewer scopes":      func(s *situation) { s.caller.Scopes = s.some(s.caller.Scopes, 5) },
	"first skills": func(s *situation) {
		if len(s.caller.Skills) == 0 {
			s.caller.Skills = s.some(skillIDs, 7)
		}
	},
	"server disabled":      func(s *situation) { s.doc.Servers[0].Enabled = false },
	"fewer allowlisted":    func(s *situation) { s.doc.Servers[0].AllowTools = s.some(s.doc.Servers[0].AllowTools, 5) },
	"fewer declared reads": func(s *situation) { s.doc.Servers[0].ReadOnlyTools = nil },
	"fewer servers":        func(s *situation) { s.doc.Tenants[0].AllowServers = s.some(s.doc.Tenants[0].AllowServers, 5) },
	"fewer tools":          func(s *situation) { s.doc.Tenants[0].AllowTools = s.some(s.doc.Tenants[0].AllowTools, 5) },
	"smaller scope":        func(s *situation) { s.doc.Tenants[0].TargetScope = s.some(s.doc.Tenants[0].TargetScope, 5) },
	"more approval": func(s *situation) {
		level := &s.doc.Tenants[0].RequireApproval
		*level = levels[min(2, slices.Index(levels, *level)+1)]
	},
	"skill scopes": func(s *situation) { s.doc.Skills[0].Scopes = scopes },
	"one more rule": func(s *situation) {
		s.doc.Rules = append(s.doc.Rules, config.Rule{
			ID: "r", Action: []config.RuleAction{config.RuleForbid, config.RuleRequireApproval}[s.IntN(2)],
			Cedar: `forbid (principal, action, resource in Server::"a") when { resource.name like "*t" || context.arguments.n > 1 };`,
		})
	},
}

func TestNarrowingNeverAllowsMore(t *testing.T) {
	for name, narrow := range narrowings {
		narrowed := 0
		for seed := range uint64(40) {
			s := newSituation(seed)
			before := s.freedoms()
			narrow(s)
			for thing, after := range s.freedoms() {
				if after > before[thing] {
					t.Fatalf("%s, seed %d: %s goes from %d to %d", name, seed, thing, before[thing], after)
				}
				narrowed += before[thing] - after
			}
		}
		if narrowed == 0 {
			t.Errorf("%s never changed anything, so it tests nothing", name)
		}
	}
}

func TestNoTenantSeesAnothersGrant(t *testing.T) {
	for seed := range uint64(100) {
		s := newSituation(seed)
		cd, ours := compileDocument(&s.doc), s.doc.Tenants[0]
		// The other tenant goes first, so that anything it left in the indexes would show.
		theirs, access := cd.For(identity.Caller{Tenant: "theirs", Agent: "agent"}, Restriction{}), cd.For(s.caller, Restriction{})
		for i := range cd.Servers {
			server := &cd.Servers[i]
			whole, part := slices.Contains(ours.AllowServers, server.ID), false
			for _, name := range toolNames {
				theirs.Decide(Call{Server: server, Tool: name})
				granted := whole || slices.Contains(ours.AllowTools, cd.PublicName(server.ID, name))
				part = part || granted
				if !granted && (access.Sees(server, name) || access.Lists(server, name) || access.Decide(Call{Server: server, Tool: name}).Refusal == nil) {
					t.Fatalf("seed %d: %s of %s leaks", seed, name, server.ID)
				}
			}
			if !whole && (access.SeesPrompt(server, "p") || access.SeesResource(server, "doc://x")) || !part && (access.SeesServer(server) || access.SeesResource(server, "ui://x")) {
				t.Fatalf("seed %d: %s leaks", seed, server.ID)
			}
		}
	}
}

func TestEqualKeysListTheSameTools(t *testing.T) {
	s := newSituation(1)
	cd, lists := compileDocument(&s.doc), map[string]string{}
	const callers = 1000
	for i := range callers {
		caller := identity.Caller{Tenant: s.doc.Tenants[s.IntN(2)].ID, Scopes: append(s.some(scopes, 5), fmt.Sprint("unused", i)), Skills: s.some(skillIDs, 5), ReadOnly: s.IntN(2) == 0}
		access, list := cd.For(caller, Restriction{ReadOnly: s.IntN(2) == 0, Skill: []string{"", "s", "t"}[s.IntN(3)]}), ""
		for _, id := range serverIDs {
			for _, name := range toolNames {
				list += fmt.Sprint(access.Lists(cd.Server(id), name))
			}
		}
		if other, ok := lists[access.Key()]; ok && other != list {
			t.Fatalf("key %s stands for two lists", access.Key())
		}
		lists[access.Key()] = list
	}
	if len(lists) > callers/4 {
		t.Errorf("%d keys: scopes that nothing requires keep callers from sharing lists", len(lists))
	}
}
