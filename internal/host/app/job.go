package app

import (
	"context"

	"mcpgate/internal/audit"
	"mcpgate/internal/fleet/announce"
)

// Seal runs the seal job once. The report says whether more is left to seal.
func (a *App) Seal(ctx context.Context) (audit.SealReport, error) {
	view, err := a.view(ctx)
	if err != nil {
		return audit.SealReport{}, err
	}
	return a.Sealer.Seal(ctx, view.Settings.AuditRetention.Std())
}

// FindAnnounced lists the configured Cloud Map and DNS sources, and stores what they announce.
func (a *App) FindAnnounced(ctx context.Context) error {
	view, err := a.view(ctx)
	if err != nil {
		return err
	}
	findings := announce.Findings{State: a.Tables.State, Now: a.Now}
	return findings.Refresh(ctx, view, &announce.Finder{CloudMap: a.CloudMap})
}
