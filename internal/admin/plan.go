package admin

import (
	"context"
	"iter"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/judge"
)

// PlanInput is the input of Plan.
type PlanInput struct {
	File File `json:"file"`
	// Keys come from KeyHashes. Without them, the keys of a file that has some are not compared.
	Keys []identity.FileKey `json:"keys,omitempty"`
	// OpenAPIDigests are as for Apply, but their files need not be stored.
	OpenAPIDigests OpenAPIDigests `json:"openapi_digests,omitempty"`
	// Replay is how far back to judge recorded calls against the file.
	Replay config.Duration `json:"replay,omitzero"`
}

// A Plan is what applying a file would do.
type Plan struct {
	Revision
	Changed bool   `json:"changed"` // the document or the keys
	Diff    string `json:"diff,omitzero"`
	// Edits is the difference that was made since the last apply. An apply discards it, if forced.
	Edits     string   `json:"edits,omitzero"`
	Exposures []string `json:"exposures,omitempty"`
	// Access, AccessPartial and Warnings are as an Edit's.
	Access        []judge.AccessChange `json:"access,omitempty"`
	AccessPartial bool                 `json:"access_partial,omitzero"`
	Warnings      []string             `json:"warnings,omitempty"`
	Keys          identity.Imported    `json:"keys"`
	Workflows     []TouchedWorkflow    `json:"workflows,omitempty"`
	Replay        *judge.Report        `json:"replay,omitzero"`
	// ReplayPartial means that time ran out. The report covers the latest calls, or with AfterUntrusted the earliest, and its unused grants may have been used.
	ReplayPartial bool `json:"replay_partial,omitzero"`
}

// Plan compares a file with the live configuration, and changes nothing.
func (a *Admin) Plan(ctx context.Context, operator identity.Operator, in PlanInput) (Plan, error) {
	return perform(ctx, a, operator, reading("config:plan", in.File.Name).allTenants(), func(r *request) (Plan, error) {
		doc, err := a.parse(ctx, r, in.File, in.OpenAPIDigests)
		if err != nil {
			return Plan{}, err
		}
		d := &draft{Document: doc, isFile: true, warnings: doc.KeyWarnings()}
		if err := a.checkOpenAPIFiles(ctx, r, d, in.OpenAPIDigests, true); err != nil {
			return Plan{}, err
		}
		edit, touched, err := a.review(ctx, r, d, true)
		if err != nil {
			return Plan{}, err
		}
		plan := Plan{Revision: r.revision(), Diff: edit.Diff, Exposures: edit.Exposures, Access: edit.Access, AccessPartial: edit.AccessPartial, Warnings: edit.Warnings, Workflows: touched}
		if plan.Edits, err = a.editsSinceApply(ctx, r.Live); err != nil {
			return Plan{}, err
		}
		if len(in.Keys) > 0 || len(holdersWithFileKeys(doc)) == 0 {
			keys, err := matchKeys(in.File.Name, doc, in.Keys)
			if err != nil {
				return Plan{}, err
			}
			if plan.Keys, err = a.keys().In(r.View).PlanImport(ctx, r.Next(doc), keys, r.operator.Name); err != nil {
				return Plan{}, err
			}
		}
		plan.Changed = edit.Changed || plan.Keys.Changed()
		if in.Replay > 0 {
			err = a.replay(ctx, r, r.nextView(doc), in.Replay.Std(), &plan)
		}
		return plan, err
	})
}

func (a *Admin) replay(ctx context.Context, r *request, proposed *config.View, period time.Duration, plan *Plan) error {
	report, err := judge.Replay(ctx, r.View, proposed, a.storedCatalogs(), a.Now().Add(-period), func(f audit.Filter) iter.Seq2[audit.Record, error] {
		return untilDeadline(ctx, a.Audit.All(ctx, f), &plan.ReplayPartial)
	})
	plan.Replay = &report
	return err
}
