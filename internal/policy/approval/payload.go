package approval

import (
	"slices"
	"strings"

	"mcpgate/internal/audit"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/execution"
)

// WithoutPayloads returns a copy with only digests of what the caller sent, for audit_payloads: none.
func (r Request) WithoutPayloads() *Request {
	r.PayloadsOmitted, r.Arguments, r.Answers, r.Masked, r.Markers, r.Imitation = true, nil, nil, nil, nil, false
	r.Steps = execution.WithoutArguments(r.Steps)
	if isURI(r.Tool) {
		r.Tool, r.Name = audit.ShortDigest(r.Tool), audit.ShortDigest(r.Name)
	}
	if r.Hold != nil {
		r.Hold = &policy.Hold{Reason: r.Hold.Reason, Destinations: audit.ShortDigests(r.Hold.Destinations), More: r.Hold.More}
	}
	r.Marks = slices.Clone(r.Marks)
	for i := range r.Marks {
		reads := slices.Clone(r.Marks[i].Reads)
		for j, read := range reads {
			if isURI(read.Name) { // It was stored before the setting changed.
				reads[j].Name = audit.ShortDigest(read.Name)
			}
		}
		r.Marks[i].Reads = reads
	}
	return &r
}

// isURI tells a resource's name, which the caller chose, from a public name or a digest.
func isURI(name string) bool { return strings.Contains(name, ":") && !audit.IsShortDigest(name) }
