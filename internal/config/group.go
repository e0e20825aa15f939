package config

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"mcpgate/internal/config/rule"
)

// MaxGroupName is the length in bytes of the longest name of a group.
const MaxGroupName = 256

// A Grant points to the lists of what a tenant gives to all its callers, or to one group.
type Grant struct {
	Group                     string // "" for all its callers
	Servers, Tools, Workflows *[]string
}

// Grants yields the tenant's own grant, and then each group's.
func (t *Tenant) Grants() iter.Seq[Grant] {
	return func(yield func(Grant) bool) {
		more := yield(Grant{"", &t.AllowServers, &t.AllowTools, &t.AllowWorkflows})
		for i := 0; more && i < len(t.Groups); i++ {
			g := &t.Groups[i]
			more = yield(Grant{g.Name, &g.AllowServers, &g.AllowTools, &g.AllowWorkflows})
		}
	}
}

// GroupNames returns the names of the tenant's groups, sorted as a caller's are.
func (t *Tenant) GroupNames() []string {
	names := make([]string, len(t.Groups))
	for i := range t.Groups {
		names[i] = t.Groups[i].Name
	}
	slices.Sort(names)
	return names
}

// A Membership is what is stored of a person's groups, of which they can have thousands.
type Membership struct {
	// Groups are those of theirs that their tenant or a rule named, sorted.
	Groups []string `json:"groups,omitempty"`
	// GroupsVersion is the version of the configuration that named them. They were in no other group that it named.
	// It is 0 if nothing is known of other groups.
	GroupsVersion int `json:"groups_version,omitzero"`
}

// maxStoredGroups keeps a record small.
const maxStoredGroups = 64

// Membership returns what to store of a person who is in those, of the groups that v names.
func (v *View) Membership(named []string) Membership {
	if len(named) > maxStoredGroups {
		return Membership{Groups: named[:maxStoredGroups]}
	}
	return Membership{named, v.version}
}

// kindGroup stands for a name among a tenant's groups, or with no tenant in a rule. Its Since is when that began.
const kindGroup Kind = "group"

func groupID(tenant, name string) string { return tenant + " " + strconv.Quote(name) }

// NamedSince reports whether a group that a tenant of v names, or with "" a rule, has been named there since a version.
func (v *View) NamedSince(tenant, group string, version int) bool {
	return version != 0 && v.Since(kindGroup, groupID(tenant, group)) <= version
}

// groupIDs returns one for each group of each tenant, and for each that a rule names.
func (d *Document) groupIDs() (ids []string) {
	for i := range d.Tenants {
		for _, group := range d.Tenants[i].Groups {
			ids = append(ids, groupID(d.Tenants[i].ID, group.Name))
		}
	}
	for _, r := range d.Rules {
		if parsed, err := rule.Parse(r.Cedar); err == nil {
			for _, name := range parsed.Groups() {
				ids = append(ids, groupID("", name))
			}
		}
	}
	return ids
}

// groupName checks what can be checked of a name that is the issuer's to choose.
func (c *checker) groupName(at Path, name string, seen map[string]bool) {
	switch {
	case name == "": // Reported as required.
	case len(name) > MaxGroupName:
		c.add(at, "is longer than "+strconv.Itoa(MaxGroupName)+" bytes", "have the issuer send ids or short names")
	case name != strings.TrimSpace(name) || strings.ContainsFunc(name, isInvisible):
		c.add(at, quote(name)+" has a stray space or an invisible character", "type it again")
	case seen[name]:
		c.add(at, "an earlier group has the name "+quote(name), "merge the two")
	default:
		c.claimValue(at, name)
	}
	seen[name] = true
}
