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
	"mcpgate/internal/text/visible"
)

// A File is a configuration as its author saved it.
type File struct {
	Name string `json:"name,omitzero"` // for errors
	Data []byte `json:"data"`
}

// parse reads a file, and checks that its references resolve here. It gives an export its hidden keys back,
// and entries the digests of their files.
func (a *Admin) parse(ctx context.Context, r *request, file File, digests OpenAPIDigests) (*config.Document, error) {
	var refs []config.Reference
	env, name := a.Environment, visible.Clip(file.Name, maxTarget)
	env.Resolvable = func(ref config.Reference) error { refs = append(refs, ref); return nil }
	doc, err := configfile.Parse(name, file.Data, env)
	// The references are read together. A second parse gives the place of each that fails.
	batched, unresolved := a.Secrets.Batched(ctx, refs), map[config.Reference]error{}
	for _, ref := range refs {
		if err := a.Secrets.Check(batched, ref); err != nil {
			unresolved[ref] = err
		}
	}
	if len(unresolved) > 0 {
		env.Resolvable = func(ref config.Reference) error { return unresolved[ref] }
		doc, err = configfile.Parse(name, file.Data, env)
	}
	if err != nil {
		return nil, err
	}
	if err := digests.setIn(doc); err != nil {
		return nil, err
	}
	return doc, doc.RestoreKeys(r.Document)
}

// ApplyInput is the input of Apply.
type ApplyInput struct {
	File File `json:"file"`
	// Keys come from KeyHashes.
	Keys []identity.FileKey `json:"keys,omitempty"`
	// OpenAPIDigests come from StoreOpenAPI. An entry whose file is not among them needs an openapi_digest of its own.
	OpenAPIDigests OpenAPIDigests `json:"openapi_digests,omitempty"`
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

const applying = "config:apply"

// Apply replaces the configuration with a file's. It never merges. The file's keys
// are part of the version, so they take effect with it or not at all.
func (a *Admin) Apply(ctx context.Context, operator identity.Operator, in ApplyInput) (Applied, error) {
	act := changing(applying, in.File.Name).allTenants().unlessDryRun(in.EditOptions)
	return perform(ctx, a, operator, act, func(r *request) (Applied, error) {
		doc, err := a.parse(ctx, r, in.File, in.OpenAPIDigests)
		if err != nil {
			return Applied{}, err
		}
		keys, err := matchKeys(in.File.Name, doc, in.Keys)
		if err != nil {
			return Applied{}, err
		}
		result, err := a.replace(ctx, r, doc, keys, in)
		if err != nil || in.DryRun {
			return result, err
		}
		mirroring, cancel := context.WithTimeout(ctx, timeLeft(ctx, outcomeTimeout)-replyReserve)
		defer cancel()
		a.warnIfFailed(ctx, &result.Edit, "the file's keys work, but would not after a rollback to an earlier release; apply the file again",
			a.keys().In(r.View).Mirror(mirroring))
		for _, key := range result.Keys.Dead {
			result.Warnings = append(result.Warnings, fmt.Sprintf("the file's key for %s was revoked or rotated, and stays so; give its variable a new value", key.Holder))
		}
		a.queueUndiscovered(ctx, r, &result.Edit)
		r.summarize("%s; %d keys added, %d dropped", cmp.Or(r.record.Summary, "changed nothing"), len(result.Keys.Added), len(result.Keys.Dropped))
		return result, nil
	})
}

// replace makes doc live. Force covers the edits that were there when it began, and not one that lands meanwhile.
func (a *Admin) replace(ctx context.Context, r *request, doc *config.Document, keys []identity.FileKey, in ApplyInput) (result Applied, err error) {
	result.Edit, err = a.retryEdit(ctx, r, func() (_ Edit, err error) {
		defer func() { in.Force = false }()
		next := r.Next(doc)
		if result.Keys, err = a.keys().In(r.View).PlanImport(ctx, next, keys, r.operator.Name); err != nil {
			return Edit{}, err
		}
		if err := a.checkAdminRemains(ctx, next.WithFileKeys(result.Keys.Named()), nil, nil); err != nil {
			return Edit{}, err
		}
		return a.replaceOnce(ctx, r, &draft{Document: doc, isFile: true, keys: result.Keys, confirmed: in.Confirm, warnings: doc.KeyWarnings()}, in)
	})
	return result, err
}

func (a *Admin) replaceOnce(ctx context.Context, r *request, d *draft, in ApplyInput) (Edit, error) {
	if err := r.checkVersion(in.IfVersion); err != nil {
		return Edit{}, err
	}
	if err := a.checkOpenAPIFiles(ctx, r, d, in.OpenAPIDigests, in.DryRun); err != nil {
		return Edit{}, err
	}
	result, discards := a.compare(ctx, r, d, in.DryRun), r.Edited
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
	if in.DryRun || !result.Changed && !d.keys.Changed() && !r.Edited {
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
