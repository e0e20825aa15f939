package config

import (
	"cmp"
	"slices"
	"time"
)

// A View is a Document with its defaults filled in and its names indexed.
// It is shared between requests, so nothing may change it.
type View struct {
	Document

	servers   map[string]*Server
	tenants   map[string]*Tenant
	agents    map[string]*Agent
	skills    map[string]*Skill
	workflows map[string]*Workflow
	holders   holders
	suspended *suspensionIndex
	version   int // 0 for a document that is not a version
}

// NewView returns a view of doc, and leaves doc as it is.
func NewView(doc *Document) *View {
	v := &View{Document: *doc, suspended: &suspensionIndex{}}
	v.Settings.fillDefaults()
	v.Servers, v.servers = index(doc.Servers, func(s *Server) string { s.fillDefaults(); return s.ID })
	v.Tenants, v.tenants = index(doc.Tenants, func(t *Tenant) string {
		t.RequireApproval = cmp.Or(t.RequireApproval, ApproveDestructive)
		t.AfterUntrusted, t.MarkTTL = cmp.Or(t.AfterUntrusted, ContainAllow), cmp.Or(t.MarkTTL, Duration(day))
		return t.ID
	})
	v.Agents, v.agents = index(doc.Agents, func(a *Agent) string { return a.ID })
	v.Skills, v.skills = index(doc.Skills, func(s *Skill) string { return s.ID })
	v.Workflows, v.workflows = index(doc.Workflows, func(w *Workflow) string { return w.ID })
	return v
}

// index copies entries, and maps each by the id that prepare returns for the copy.
func index[T any](entries []T, prepare func(*T) string) ([]T, map[string]*T) {
	entries = slices.Clone(entries)
	byID := make(map[string]*T, len(entries))
	for i := range entries {
		byID[prepare(&entries[i])] = &entries[i]
	}
	return entries, byID
}

// Server returns the server with that id, enabled or not, or nil.
func (v *View) Server(id string) *Server { return v.servers[id] }

// Tenant returns the tenant with that id, or nil.
func (v *View) Tenant(id string) *Tenant { return v.tenants[id] }

// Agent returns the agent with that id, or nil.
func (v *View) Agent(id string) *Agent { return v.agents[id] }

// Skill returns the skill with that id, or nil.
func (v *View) Skill(id string) *Skill { return v.skills[id] }

// Workflow returns the workflow with that id, or nil.
func (v *View) Workflow(id string) *Workflow { return v.workflows[id] }

// Period returns the length of the limit's window, a minute by default.
func (r RateLimit) Period() time.Duration { return cmp.Or(r.Per.Std(), time.Minute) }

func (s *Settings) fillDefaults() {
	s.ToolSeparator = cmp.Or(s.ToolSeparator, DefaultToolSeparator)
	s.MaxToolName = cmp.Or(s.MaxToolName, 64)
	s.HealthInterval = cmp.Or(s.HealthInterval, Duration(30*time.Second))
	s.DiscoveryInterval = cmp.Or(s.DiscoveryInterval, Duration(15*time.Minute))
	s.SessionIdle = cmp.Or(s.SessionIdle, Duration(30*time.Minute))
	s.AuditRetention = cmp.Or(s.AuditRetention, Duration(90*day))
	s.AuditPayloads = cmp.Or(s.AuditPayloads, PayloadsMasked)

	s.SignIn.Registration = cmp.Or(s.SignIn.Registration, RegistrationOpen)
	s.SignIn.GrantTTL = cmp.Or(s.SignIn.GrantTTL, Duration(30*day))
	s.Approvals.TTL = cmp.Or(s.Approvals.TTL, Duration(time.Hour))
	s.Approvals.MaxPending = cmp.Or(s.Approvals.MaxPending, 50)
	s.Approvals.MaxArgumentBytes = cmp.Or(s.Approvals.MaxArgumentBytes, 64<<10)

	s.Broker.MaxSchemaChars = cmp.Or(s.Broker.MaxSchemaChars, 12_000)
	s.Broker.MaxArgumentChars = cmp.Or(s.Broker.MaxArgumentChars, 16_000)
	s.Broker.MaxResultChars = cmp.Or(s.Broker.MaxResultChars, 6_000)

	s.Limits.RequestBytes = cmp.Or(s.Limits.RequestBytes, 4<<20)
	s.Limits.JSONDepth = cmp.Or(s.Limits.JSONDepth, DefaultJSONDepth)
	s.Limits.SchemaBytes = cmp.Or(s.Limits.SchemaBytes, 256<<10)
	s.Limits.ToolsPerServer = cmp.Or(s.Limits.ToolsPerServer, 5_000)
	s.Limits.Servers = cmp.Or(s.Limits.Servers, 500)
	s.Limits.SessionsPerCaller = cmp.Or(s.Limits.SessionsPerCaller, 32)
}

func (s *Server) fillDefaults() {
	s.Transport = cmp.Or(s.Transport, TransportAuto)
	s.Network = cmp.Or(s.Network, NetworkPublic)
	s.Timeout = cmp.Or(s.Timeout, Duration(45*time.Second))
	s.MaxResponseBytes = cmp.Or(s.MaxResponseBytes, 4<<20)
	s.Breaker.Threshold = cmp.Or(s.Breaker.Threshold, 5)
	s.Breaker.Base = cmp.Or(s.Breaker.Base, Duration(30*time.Second))
	s.Breaker.Max = cmp.Or(s.Breaker.Max, max(Duration(600*time.Second), s.Breaker.Base))
	s.Sandbox.Logical = cmp.Or(s.Sandbox.Logical, "/workspace")
}
