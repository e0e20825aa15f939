package config

import (
	"reflect"
	"slices"
	"strings"

	"mcpgate/internal/mcp/wire"
)

// A key is a field of one of the Document's structs.
type key struct {
	name     string
	required bool // its tag does not let it be left out
}

func keysOf(t reflect.Type) []key {
	keys := make([]key, t.NumField())
	for i := range keys {
		name, _, optional := strings.Cut(t.Field(i).Tag.Get("json"), ",")
		keys[i] = key{name, !optional}
	}
	return keys
}

// KeyNames returns the keys of one of the Document's structs, in the order of its fields.
func KeyNames(t reflect.Type) []string {
	var all []string
	for _, k := range keysOf(t) {
		all = append(all, k.name)
	}
	return all
}

func is[T any](t reflect.Type) bool { return t == reflect.TypeFor[T]() }

// An enum is a string type with a few values.
type enum interface{ values() []string }

// Choices returns an enum's values, and nil for any other type.
func Choices(t reflect.Type) []string {
	if e, ok := reflect.Zero(t).Interface().(enum); ok {
		return e.values()
	}
	return nil
}

func asStrings[T ~string](values ...T) []string {
	out := make([]string, len(values))
	for i, value := range values {
		out[i] = string(value)
	}
	return out
}

func (Transport) values() []string {
	return asStrings(TransportAuto, TransportStreamable, TransportSSE)
}
func (Revision) values() []string      { return asStrings(wire.Revisions...) }
func (SessionScope) values() []string  { return asStrings(SessionCaller, SessionClient) }
func (ArgumentCheck) values() []string { return asStrings(CheckStrict, CheckLenient) }
func (Network) values() []string       { return asStrings(NetworkPublic, NetworkPrivate) }
func (Effect) values() []string        { return asStrings(EffectRead, EffectWrite, EffectDestructive) }
func (ApprovalLevel) values() []string {
	return asStrings(ApproveNone, ApproveDestructive, ApproveWrite, ApproveAll)
}
func (Containment) values() []string {
	return asStrings(ContainAllow, ContainObserve, ContainRequireApproval, ContainForbid)
}
func (Registration) values() []string { return asStrings(RegistrationOpen, RegistrationClosed) }
func (MarkScope) values() []string    { return asStrings(MarkCaller, MarkRun) }
func (Payloads) values() []string     { return asStrings(PayloadsMasked, PayloadsNone) }
func (FilterAction) values() []string { return asStrings(FilterRedact, FilterBlock) }
func (RuleAction) values() []string   { return asStrings(RuleForbid, RuleRequireApproval) }
func (Role) values() []string         { return asStrings(RoleAdmin, RoleOperator, RoleAuditor) }
func (SourceType) values() []string   { return asStrings(SourceCloudMap, SourceDNS) }
func (AuthType) values() []string {
	return asStrings(AuthClientCredentials, AuthAuthorizationCode, AuthSigV4)
}

// ParseEnum reads a Transport, Network, Effect or other enum as a file may spell
// it: in any case, with _ or -, and http for streamable-http.
func ParseEnum[T interface {
	~string
	enum
}](text string) (T, bool) {
	value, ok := MatchChoice(text, T("").values())
	return T(value), ok
}

// MatchChoice is ParseEnum for the values that Choices returned.
func MatchChoice(text string, values []string) (string, bool) {
	text = fold(text)
	if text == "http" || text == "streamable" || text == "httpstream" {
		text = fold(string(TransportStreamable))
	}
	for _, value := range values {
		if fold(value) == text {
			return value, true
		}
	}
	return "", false
}

// unknownChoice returns the key of a restriction whose value this version does not know, or "".
// Read as the default, such a value could allow what it was meant to stop.
func (d *Document) unknownChoice() (key string) {
	note := func(name, value string, e enum) {
		if value != "" && !slices.Contains(e.values(), value) {
			key = name
		}
	}
	note("audit_payloads", string(d.Settings.AuditPayloads), d.Settings.AuditPayloads)
	note("registration", string(d.Settings.SignIn.Registration), d.Settings.SignIn.Registration)
	for i := range d.Servers {
		note("session", string(d.Servers[i].Session), d.Servers[i].Session)
		for _, tool := range d.Servers[i].Tools {
			note("effect", string(tool.Effect), tool.Effect)
		}
	}
	for _, skill := range d.Skills {
		for _, override := range skill.Overrides {
			note("effect", string(override.Effect), override.Effect)
		}
	}
	for _, tenant := range d.Tenants {
		note("require_approval", string(tenant.RequireApproval), tenant.RequireApproval)
		note("after_untrusted", string(tenant.AfterUntrusted), tenant.AfterUntrusted)
		note("audit_payloads", string(tenant.AuditPayloads), tenant.AuditPayloads)
	}
	for _, rule := range d.Rules {
		note("action", string(rule.Action), rule.Action)
	}
	for _, filter := range d.Filters {
		note("action", string(filter.Action), filter.Action)
	}
	return key
}
