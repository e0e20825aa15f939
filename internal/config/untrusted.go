package config

// A Containment says what becomes of a call that could carry data out, once its caller has read untrusted text.
type Containment string

// With ContainAllow nobody is marked, and with ContainObserve the call is only recorded as one that would have been held.
const (
	ContainAllow           Containment = "allow"
	ContainObserve         Containment = "observe"
	ContainRequireApproval Containment = "require_approval"
	ContainForbid          Containment = "forbid"
)

// KeepsMarks reports whether the tenant's callers are marked when they read untrusted text.
func (t *Tenant) KeepsMarks() bool {
	return t != nil && t.AfterUntrusted != "" && t.AfterUntrusted != ContainAllow
}

// A MarkScope says whose calls a mark holds.
type MarkScope string

// With MarkRun, what is read in a named run does not mark the caller's other named runs.
const (
	MarkCaller MarkScope = "caller"
	MarkRun    MarkScope = "run"
)

// Destinations are the arguments that say where a tool's data goes, as dotted paths.
// Nil declares nothing, and empty declares that the data stays inside.
type Destinations []string

// IsUntrusted reports whether what a tool returns can hold an outsider's text.
func (s *Server) IsUntrusted(tool string) bool {
	if declared := s.Tools[tool].Untrusted; declared != nil {
		return *declared
	}
	return s.Untrusted
}

// HasUntrusted reports whether anything of the server is untrusted.
func (s *Server) HasUntrusted() bool {
	for name := range s.Tools {
		if s.IsUntrusted(name) {
			return true
		}
	}
	return s.Untrusted
}
