package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/credential"
)

// An Edit is what a change of the configuration did, or in a dry run would do.
type Edit struct {
	Version int    `json:"version"` // that is now live
	Changed bool   `json:"changed"`
	DryRun  bool   `json:"dry_run,omitzero"`
	Diff    string `json:"diff,omitzero"` // not shown to a limited role
	// Exposures say which credentials go to a new origin.
	Exposures []string `json:"exposures,omitempty"`
	// Access says who gains and who loses what. AccessPartial means that not all of that could be worked out.
	Access        []judge.AccessChange `json:"access,omitempty"`
	AccessPartial bool                 `json:"access_partial,omitzero"`
	// Discoveries are the servers whose discovery was queued. Ask Discoveries about them, since Time.
	Discoveries []string  `json:"discoveries,omitempty"`
	Time        time.Time `json:"time"`
	Warnings    []string  `json:"warnings,omitempty"`
}

// ConfigVersion returns the version of the configuration that is now live.
func (e Edit) ConfigVersion() int { return e.Version }

// A draft is the next configuration, while an operation works on it.
type draft struct {
	*config.Document
	keys      identity.Imported // of an apply; an edit keeps the live version's
	isFile    bool              // of an apply or a plan
	confirmed bool              // the operator accepts any exposure
	accepted  []string          // or only these
	warnings  []string
}

func (d *draft) warn(format string, args ...any) {
	d.warnings = append(d.warnings, redact.MaskText(fmt.Sprintf(format, args...)))
}

// server returns the entry of a server that is known to exist.
func (d *draft) server(id string) *config.Server {
	return &d.Servers[slices.IndexFunc(d.Servers, func(s config.Server) bool { return s.ID == id })]
}

// tenant returns the entry of a tenant that is known to exist.
func (d *draft) tenant(id string) *config.Tenant {
	return &d.Tenants[slices.IndexFunc(d.Tenants, func(t config.Tenant) bool { return t.ID == id })]
}

// performEdit is perform for an operation that is one edit and nothing more.
func (a *Admin) performEdit(ctx context.Context, operator identity.Operator, act action, options EditOptions, change func(*request, *draft) error) (Edit, error) {
	return perform(ctx, a, operator, act.unlessDryRun(options), func(r *request) (Edit, error) {
		return a.edit(ctx, r, options, func(d *draft) error { return change(r, d) })
	})
}

// edit applies change to a copy of the live document, and saves it. If another
// edit lands first, it starts over from that one, so neither is lost. change
// reads the live document through r, which afterwards holds the result.
func (a *Admin) edit(ctx context.Context, r *request, options EditOptions, change func(*draft) error) (Edit, error) {
	return a.retryEdit(ctx, r, func() (Edit, error) { return a.editOnce(ctx, r, options, change) })
}

// retryEdit runs try again after each conflict, with the document reloaded into r.
func (a *Admin) retryEdit(ctx context.Context, r *request, try func() (Edit, error)) (result Edit, err error) {
	retrying := false
	err = store.Retry(ctx, func() (err error) {
		if retrying {
			live, err := a.load(ctx)
			if err != nil {
				return err
			}
			r.Live = live
			// The other edit may have taken this operator's role away.
			if err := r.authorize(); err != nil {
				return err
			}
		}
		retrying = true
		result, err = try()
		return err
	})
	return result, err
}

func (a *Admin) editOnce(ctx context.Context, r *request, options EditOptions, change func(*draft) error) (Edit, error) {
	if err := r.checkVersion(options.IfVersion); err != nil {
		return Edit{}, err
	}
	d := &draft{Document: r.Document.Clone()}
	if err := change(d); err != nil {
		return Edit{}, err
	}
	if err := d.RestoreKeys(r.Document); err != nil {
		return Edit{}, err
	}
	if err := a.validateEdit(r.Document, d.Document); err != nil {
		return Edit{}, err
	}
	if err := a.checkOpenAPIFiles(ctx, r, d, nil, options.DryRun); err != nil {
		return Edit{}, err
	}
	result := a.compare(ctx, r, d, options.DryRun)
	if options.DryRun {
		r.Live = &config.Live{Version: r.Version, Document: d.Document, View: r.Next(d.Document)}
		return result, nil
	}
	if !result.Changed {
		r.summarize("changed nothing")
		return result, nil
	}
	return a.commit(ctx, r, d, result, false)
}

// validateEdit ignores the problems that the live document already has, say
// since the front door was changed. They must not keep anyone from disabling a server.
func (a *Admin) validateEdit(before, after *config.Document) error {
	if !configfile.Exportable(after) && configfile.Exportable(before) {
		return Errorf(ErrTooLarge, "nothing was changed: the configuration's export would pass the limit of %d MiB or a million values, and could not be applied again; remove what is not used", configfile.MaxBytes>>20)
	}
	env := a.Environment
	env.Resolvable = nil
	problems, _ := errors.AsType[config.Problems](config.Validate(after, env))
	if len(problems) == 0 {
		return nil
	}
	known, _ := errors.AsType[config.Problems](config.Validate(before, env))
	problems = slices.DeleteFunc(problems, func(p config.Problem) bool { return slices.Contains(known, p) })
	if len(problems) == 0 {
		return nil
	}
	return problems
}

// compare is review for an edit, which a store that fails does not hold back.
func (a *Admin) compare(ctx context.Context, r *request, d *draft, dryRun bool) Edit {
	result, _, err := a.review(ctx, r, d, dryRun)
	if err != nil {
		result.Warnings = append(result.Warnings, "this bears on a workflow whose unfinished executions could not be read; see `mcpgate executions list`")
	}
	return result
}

// review returns what saving a draft would do. After an error, only the executions that it touches are missing.
func (a *Admin) review(ctx context.Context, r *request, d *draft, dryRun bool) (_ Edit, touched []TouchedWorkflow, err error) {
	diff := configfile.Diff(r.Document, d.Document)
	result := Edit{Version: r.Version, Changed: diff != "", DryRun: dryRun, Time: a.Now().UTC(), Warnings: d.warnings}
	if !r.limited() {
		result.Diff = diff
	}
	next := policy.New(r.nextView(d.Document))
	if result.Changed {
		limit := longestReview
		if d.isFile && dryRun {
			limit = longestPlanReview
		}
		a.reviewAccess(ctx, r, next, limit, &result)
		touched, err = a.touchedWorkflows(ctx, r, next, result.Access)
	}
	for _, one := range touched {
		result.Warnings = append(result.Warnings, one.Warnings()...)
	}
	result.Warnings = append(result.Warnings, a.compatibilityWarnings(ctx, r, d)...)
	result.Warnings = append(result.Warnings, r.newLabelWarnings(next, d.isFile)...)
	result.Warnings = append(result.Warnings, signOutWarnings(r.View, next.View())...)
	result.Warnings = append(result.Warnings, a.instructionWarnings(ctx, r, d)...)
	for i := range d.Servers {
		if exposure := credential.Exposure(r.View.Server(d.Servers[i].ID), &d.Servers[i]); exposure != "" {
			result.Exposures = append(result.Exposures, exposure)
		}
	}
	return result, touched, err
}

// commit saves a valid draft, and brings the fleet and the keys into line with it.
func (a *Admin) commit(ctx context.Context, r *request, d *draft, result Edit, applied bool) (Edit, error) {
	if unseen := withoutNames(slices.Clone(result.Exposures), d.accepted...); len(unseen) > 0 && !d.confirmed {
		failure := Errorf(ErrUnconfirmed, "nothing was changed: %s; if that is meant, confirm it", strings.Join(result.Exposures, "; "))
		failure.Exposures = result.Exposures
		return Edit{}, failure
	}
	before := r.View
	if err := a.beforeSave(ctx, r, r.Next(d.Document)); err != nil {
		return Edit{}, err
	}
	saved, err := a.Config.SaveWithKeys(ctx, r.Live, d.Document, d.keys.Named(), r.operator.Name, applied)
	if err != nil {
		return Edit{}, err
	}
	a.dropCaches()
	r.Live, result.Version = saved, saved.Version
	revoked := a.afterSave(ctx, r, before, &result)
	r.recordEdit(result, revoked)
	return result, nil
}

// A recordedEdit is what an edit's record has as its arguments.
type recordedEdit struct {
	Version   int      `json:"version,omitzero"`
	Confirmed []string `json:"confirmed,omitempty"`
	// RevokedKeys are the ids of the first of those that ended with their holders. Repair reads them.
	RevokedKeys []string `json:"revoked_keys,omitempty"`
	Diff        string   `json:"diff,omitzero"`
}

// recordEdit adds the difference to the record, unless a tenant can read that: it can name other tenants.
func (r *request) recordEdit(e Edit, revoked []identity.Key) {
	detail := recordedEdit{Version: e.Version, Confirmed: e.Exposures[:min(len(e.Exposures), 5)]}
	for _, key := range revoked[:min(len(revoked), 200)] {
		if r.record.Tenant == "" || r.record.Tenant == key.Holder.Tenant {
			detail.RevokedKeys = append(detail.RevokedKeys, key.ID)
		}
	}
	if r.record.Tenant == "" {
		const room = audit.MaxArguments / 2 // Escapes take the rest.
		detail.Diff, r.record.ArgumentsCut = visible.Clip(redact.MaskText(e.Diff), room), len(e.Diff) > room
	}
	r.record.Arguments = wire.MustMarshal(detail)
}

func withNames(list []string, names ...string) []string {
	for _, name := range names {
		if !slices.Contains(list, name) {
			list = append(list, name)
		}
	}
	return list
}

func withoutNames(list []string, names ...string) []string {
	return slices.DeleteFunc(list, func(name string) bool { return slices.Contains(names, name) })
}
