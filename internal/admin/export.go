package admin

import (
	"context"
	"time"

	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/identity"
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

const hiddenNote = "# Each {hidden-…} stands for a key that was written in a URL. Only a gateway that has that key can apply this file.\n"

// Export returns the live configuration.
func (a *Admin) Export(ctx context.Context, operator identity.Operator) (Exported, error) {
	return perform(ctx, a, operator, reading("config:export", "").allTenants(), func(r *request) (Exported, error) {
		text, err := configfile.Export(r.Document)
		if r.Document.KeyWarnings() != nil {
			text = append([]byte(hiddenNote), text...)
		}
		return Exported{Revision: r.revision(), YAML: string(text), Document: r.Document.Shown().Clone()}, err
	})
}
