package announce

import (
	"context"
	"errors"
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/fleet/registry"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
)

const (
	partition = "announce"
	// retention lets the findings of a source that was removed expire.
	retention = 30 * 24 * time.Hour
)

// Findings keeps each source's latest listing in the state table.
type Findings struct {
	State store.Table
	Now   func() time.Time
}

// A finding is stored as a listing, not as proposals, so that one which the operator has taken is gone at once.
type finding struct {
	Source  config.Source    `json:"source"`
	Listing registry.Listing `json:"listing"`
	Status  SourceStatus     `json:"status"`
}

// A SourceStatus says how fresh a source's proposals are.
type SourceStatus struct {
	ID      string    `json:"id"`
	Checked time.Time `json:"checked,omitzero"` // zero until the first attempt
	Listed  time.Time `json:"listed,omitzero"`  // the last success
	Error   string    `json:"error,omitzero"`   // of the last attempt
}

// A Report is what the sources propose for the fleet as it now stands.
type Report struct {
	Comparison registry.Comparison `json:"comparison"`
	Sources    []SourceStatus      `json:"sources"`
}

// Refresh lists every source of view, and stores what it finds. A source that
// fails keeps its last listing, with the error beside it. Only the store's errors are returned.
func (f *Findings) Refresh(ctx context.Context, view *config.View, finder *Finder) error {
	var failures error
	for _, source := range view.Sources {
		listing, err := finder.List(ctx, source)
		if err = f.save(ctx, source, listing, err); errors.Is(err, store.ErrTooLarge) {
			err = f.save(ctx, source, registry.Listing{}, errors.New("the source lists more than can be stored; split it into several"))
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

func (f *Findings) save(ctx context.Context, source config.Source, listing registry.Listing, failure error) error {
	now := f.Now().UTC()
	_, err := store.Update(ctx, f.State, store.Key{Partition: partition, Sort: source.ID}, func(stored *finding, _ bool) (time.Time, error) {
		if stored.Source != source {
			*stored = finding{Source: source}
		}
		stored.Status.ID, stored.Status.Checked = source.ID, now
		if failure != nil {
			stored.Status.Error = registry.ShortLine(redact.MaskText(failure.Error()))
		} else {
			stored.Listing, stored.Status.Listed, stored.Status.Error = listing, now, ""
		}
		return now.Add(retention), nil
	})
	return err
}

// Load compares the stored listings with view. What a source listed before its entry was changed is passed over.
func (f *Findings) Load(ctx context.Context, view *config.View) (Report, error) {
	var report Report
	if len(view.Sources) == 0 {
		return report, nil
	}
	stored, err := store.LoadAll[finding](ctx, f.State, store.Prefix(partition, ""))
	if err != nil {
		return report, err
	}
	var listings []registry.Listing
	for _, source := range view.Sources {
		status := SourceStatus{ID: source.ID}
		if i := slices.IndexFunc(stored, func(found finding) bool { return found.Source == source }); i >= 0 {
			status, listings = stored[i].Status, append(listings, stored[i].Listing)
		}
		report.Sources = append(report.Sources, status)
	}
	report.Comparison = registry.Compare(view, listings...)
	return report, nil
}
