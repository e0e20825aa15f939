package admin

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"mcpgate/internal/mcp/wire"
)

// Seen holds the versions of the things that an operator was shown. An action that
// is given any fails with ErrVersion unless each thing that it touches is still at one of them.
type Seen []string

// A shown is something that an operator looks at before acting on it.
type shown struct {
	what    string // for the operator, such as "tool notes__delete"
	version string // as it stands now
	// now says how it stands, and diff how that came about. Either may be empty.
	now  string
	diff func() string
}

// maxDifferences keeps a refusal readable when many things have changed.
const maxDifferences = 10

// check must run where nothing can change before the action takes effect, such as inside its conditional write.
func (s Seen) check(things ...shown) error {
	changed := slices.DeleteFunc(slices.Clone(things), func(thing shown) bool { return slices.Contains(s, thing.version) })
	if len(s) == 0 || len(changed) == 0 {
		return nil
	}
	first := changed[0]
	message := first.what + " has changed since you saw it"
	if len(changed) > 1 {
		message = fmt.Sprintf("%s and %d more have changed since you saw them", first.what, len(changed)-1)
	} else if first.now != "" {
		message += " (" + first.now + ")"
	}
	failure := Errorf(ErrVersion, "%s, so nothing was done; look again, then repeat this if it is still right", message)
	for _, thing := range changed[:min(len(changed), maxDifferences)] {
		if thing.diff != nil {
			failure.Diff += thing.diff()
		}
	}
	return failure
}

// versionOf returns a version for a thing that has none of its own, from all that an operator decides by.
func versionOf(parts ...any) string {
	digest := wire.Digest(wire.MustMarshal(parts))
	return digest[len(digest)-16:]
}

// EditOptions apply to every edit of the configuration.
type EditOptions struct {
	// IfVersion is the version of the configuration that was seen.
	IfVersion *int `json:"-" header:"If-Match"`
	// DryRun returns what the edit would do, and changes nothing.
	DryRun bool `json:"dry_run,omitzero"`
}

// checkVersion tells a limited role only the numbers: the last change may have been another tenant's.
func (r *request) checkVersion(seen *int) error {
	if seen == nil {
		return nil
	}
	now := fmt.Sprintf("it is at version %d, not %d", r.Version, *seen)
	if r.Author != "" && !r.limited() {
		now += fmt.Sprintf(", saved by %s at %s", r.Author, r.Time.Format(time.RFC3339))
	}
	return Seen{strconv.Itoa(*seen)}.check(shown{what: "the configuration", version: strconv.Itoa(r.Version), now: now})
}
