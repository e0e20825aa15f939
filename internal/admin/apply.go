package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
)

// A File is a configuration as its author saved it.
type File struct {
	Name string `json:"name,omitzero"` // for errors
	Data []byte `json:"data"`
}

// parse reads a file, and checks that its references resolve here.
func (a *Admin) parse(ctx context.Context, file File) (*config.Document, error) {
	env := a.Environment
	env.Resolvable = func(ref config.Reference) error { return a.Secrets.Check(ctx, ref) }
	return configfile.Parse(visible.Clip(file.Name, maxTarget), file.Data, env)
}

// ApplyInput is the input of Apply.
type ApplyInput struct {
	File File `json:"file"`
	// Keys come from KeyHashes.
	Keys []identity.FileKey `json:"keys,omitempty"`
	// Force discards the edits made since the last apply.
	Force bool `json:"force,omitzero"`
	// Confirm lets a credential go to a server's new origin.
	Confirm bool `json:"confirm,omitzero"`
	EditOptions
}

// Applied is what Apply did.
type Applied struct {
	Edit
	Keys identity.Imported `json:"keys"`
}

// Apply replaces the configuration with a file's. It never merges. A file that
// is already live changes nothing but the keys.
func (a *Admin) Apply(ctx context.Context, operator identity.Operator, in ApplyInput) (Applied, error) {
	act := changing("config:apply", in.File.Name).allTenants().unlessDryRun(in.EditOptions)
	return perform(ctx, a, operator, act, func(r *request) (Applied, error) {
		doc, err := a.parse(ctx, in.File)
		if err != nil {
			return Applied{}, err
		}
		keys, err := matchKeys(in.File.Name, doc, in.Keys)
		if err != nil {
			return Applied{}, err
		}
		var result Applied
		if result.Keys, err = a.keys().PlanImport(ctx, keys, r.operator.Name); err != nil {
			return Applied{}, err
		}
		if err := a.checkAdminRemains(ctx, config.NewView(doc), result.Keys.Added, result.Keys.Dropped); err != nil {
			return Applied{}, err
		}
		if result.Edit, err = a.replace(ctx, r, doc, in); err != nil || in.DryRun {
			return result, err
		}
		if result.Keys, err = a.importKeys(context.WithoutCancel(ctx), r, keys); err != nil {
			return Applied{}, Errorf(ErrUnavailable, "version %d is live, but its keys are not all stored (%v); apply the file again", r.Version, err)
		}
		for _, key := range result.Keys.Dead {
			result.Warnings = append(result.Warnings, fmt.Sprintf("the file's key for %s was revoked or rotated, and stays so; give its variable a new value", key.Holder))
		}
		a.queueUndiscovered(ctx, r, &result.Edit)
		r.summarize("%s; %d keys added, %d dropped", cmp.Or(r.record.Summary, "changed nothing"), len(result.Keys.Added), len(result.Keys.Dropped))
		return result, nil
	})
}

// importKeys starts over if another process, such as a second `serve`, stores the same keys first.
func (a *Admin) importKeys(ctx context.Context, r *request, keys []identity.FileKey) (imported identity.Imported, err error) {
	err = store.Retry(ctx, func() (err error) {
		imported, err = a.keys().Import(ctx, keys, r.operator.Name)
		return err
	})
	return imported, err
}

// replace makes doc live. Force covers the edits that were there when it began, and not one that lands meanwhile.
func (a *Admin) replace(ctx context.Context, r *request, doc *config.Document, in ApplyInput) (Edit, error) {
	return a.retryEdit(ctx, r, func() (Edit, error) {
		defer func() { in.Force = false }()
		return a.replaceOnce(ctx, r, &draft{Document: doc, confirmed: in.Confirm}, in)
	})
}

func (a *Admin) replaceOnce(ctx context.Context, r *request, d *draft, in ApplyInput) (Edit, error) {
	if err := in.check(r.Live); err != nil {
		return Edit{}, err
	}
	result, discards := a.compare(r, d, in.DryRun), r.Edited
	if discards = discards && result.Changed; discards && !in.Force {
		edits, err := a.editsSinceApply(ctx, r.Live)
		if err != nil {
			return Edit{}, err
		}
		failure := Errorf(ErrEdited, "the configuration was edited since the last apply, most recently by %s at %s, so nothing was changed; "+
			"bring those to keep into the file (`mcpgate export` prints them), and then give --force, which discards the rest", r.Author, r.Time.Format(time.RFC3339))
		failure.Diff = edits
		return Edit{}, failure
	}
	// A file that has caught up with the edits is saved, so that they count as applied.
	if in.DryRun || !result.Changed && !r.Edited {
		return result, nil
	}
	result, err := a.commit(ctx, r, d, result, true)
	if err == nil && discards {
		r.summarize("applied version %d, discarding edits", r.Version)
	} else if err == nil {
		r.summarize("applied version %d", r.Version)
	}
	return result, err
}

// editsSinceApply returns the difference from the last document applied to the live one.
func (a *Admin) editsSinceApply(ctx context.Context, live *config.Live) (string, error) {
	if !live.Edited {
		return "", nil
	}
	applied, err := a.Config.LastApplied(ctx)
	if err != nil {
		return "", err
	}
	return configfile.Diff(applied, live.Document), nil
}

// queueUndiscovered queues the discoveries that an earlier apply asked for and that never ran.
func (a *Admin) queueUndiscovered(ctx context.Context, r *request, result *Edit) {
	heads, err := a.Fleet.Catalogs.Heads(ctx, "", "")
	if err != nil {
		a.warnIfFailed(ctx, result, "the catalogs could not be read; see `mcpgate status`", err)
		return
	}
	var ids []string
	for _, server := range r.servers() {
		if server.Enabled && heads[server.ID].Fingerprint != server.Fingerprint() && !slices.Contains(result.Discoveries, server.ID) {
			ids = append(ids, server.ID)
		}
	}
	a.queue(ctx, result, ids)
}
