package admin

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
)

// A Revision says which configuration is live.
type Revision struct {
	Version int       `json:"version"` // 0 until the first change
	Author  string    `json:"author,omitzero"`
	Time    time.Time `json:"time,omitzero"`
	Edited  bool      `json:"edited"` // since the last apply
}

// ConfigVersion returns Version.
func (r Revision) ConfigVersion() int { return r.Version }

func (r *request) revision() Revision {
	if r.limited() {
		return Revision{Version: r.Version}
	}
	return Revision{Version: r.Version, Author: r.Author, Time: r.Time, Edited: r.Edited}
}

// Exported is the live configuration. It holds references, and no secret.
type Exported struct {
	Revision
	YAML     string           `json:"yaml"`
	Document *config.Document `json:"document"`
}

// Export returns the live configuration.
func (a *Admin) Export(ctx context.Context, operator identity.Operator) (Exported, error) {
	return perform(ctx, a, operator, reading("config:export", "").unlimited(), func(r *request) (Exported, error) {
		text, err := configfile.Export(r.Document)
		return Exported{Revision: r.revision(), YAML: string(text), Document: r.Document.Clone()}, err
	})
}

// PlanInput is the input of Plan.
type PlanInput struct {
	File File `json:"file"`
	// Keys come from KeyHashes. Without them, the keys of a file that has some are not compared.
	Keys []identity.FileKey `json:"keys,omitempty"`
	// Replay is how far back to judge recorded calls against the file.
	Replay config.Duration `json:"replay,omitzero"`
}

// A Plan is what applying a file would do.
type Plan struct {
	Revision
	Changed bool   `json:"changed"` // the document or the keys
	Diff    string `json:"diff,omitzero"`
	// Edits is the difference that was made since the last apply. An apply discards it, if forced.
	Edits     string            `json:"edits,omitzero"`
	Exposures []string          `json:"exposures,omitempty"`
	Keys      identity.Imported `json:"keys"`
	Replay    *policy.Report    `json:"replay,omitzero"`
	// ReplayPartial means that time ran out. The report covers the latest calls, and its unused grants may have been used earlier.
	ReplayPartial bool `json:"replay_partial,omitzero"`
}

// Plan compares a file with the live configuration, and changes nothing.
func (a *Admin) Plan(ctx context.Context, operator identity.Operator, in PlanInput) (Plan, error) {
	return perform(ctx, a, operator, reading("config:plan", in.File.Name).unlimited(), func(r *request) (Plan, error) {
		doc, err := a.parse(ctx, in.File)
		if err != nil {
			return Plan{}, err
		}
		edit := a.compare(r, &draft{Document: doc}, true)
		plan := Plan{Revision: r.revision(), Diff: edit.Diff, Exposures: edit.Exposures}
		if plan.Edits, err = a.edits(ctx, r.Live); err != nil {
			return Plan{}, err
		}
		if len(in.Keys) > 0 || !slices.ContainsFunc(holdersOf(doc), func(h holder) bool { return h.key != "" }) {
			keys, err := matchKeys(in.File.Name, doc, in.Keys)
			if err != nil {
				return Plan{}, err
			}
			if plan.Keys, err = a.keys().PlanImport(ctx, keys, r.operator.Name); err != nil {
				return Plan{}, err
			}
		}
		plan.Changed = edit.Changed || plan.Keys.Changed()
		if in.Replay > 0 {
			err = a.replay(ctx, r, config.NewView(doc), in.Replay.Std(), &plan)
		}
		return plan, err
	})
}

func (a *Admin) replay(ctx context.Context, r *request, proposed *config.View, period time.Duration, plan *Plan) error {
	var failed error
	shelves := map[string]shelf{}
	annotations := func(server, tool string) jsontext.Value {
		s, loaded := shelves[server]
		if !loaded {
			var err error
			s.catalog, err = a.Fleet.Catalogs.Get(ctx, server)
			shelves[server], failed = s, errors.Join(failed, err)
		}
		return s.annotations(tool)
	}
	calls := a.Audit.All(ctx, audit.Filter{Since: a.Now().Add(-period), Action: "mcp:"})
	report, err := policy.Replay(r.View, proposed, annotations, inTime(ctx, calls, &plan.ReplayPartial))
	plan.Replay = &report
	return errors.Join(err, failed)
}

// replyTime is what long work leaves of its request's time, to answer in.
const replyTime = 3 * time.Second

// inTime ends records early, and says so, rather than miss ctx's deadline.
func inTime(ctx context.Context, records iter.Seq2[audit.Record, error], cut *bool) iter.Seq2[audit.Record, error] {
	return func(yield func(audit.Record, error) bool) {
		for record, err := range records {
			if *cut = timeLeft(ctx, replyTime) < replyTime; *cut || !yield(record, err) {
				return
			}
		}
	}
}
