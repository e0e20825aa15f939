package identity

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// Generated keys start with these, so that people and secret scanners know them.
const (
	AgentKeyPrefix    = "mcpg_"
	OperatorKeyPrefix = "mcpgo_"
)

// The bounds on the length of a key that someone chose.
const (
	MinKeyLength = 16
	MaxKeyLength = 1024
)

// A Kind says which API a key is for.
type Kind string

// An agent's key opens the MCP endpoints, and an operator's the admin API.
const (
	KindAgent    Kind = "agent"
	KindOperator Kind = "operator"
)

// A Holder is whom a key stands for. The key ends with it, and a later one of the same name is another holder.
type Holder struct {
	Kind   Kind   `json:"kind"`
	ID     string `json:"id"`
	Tenant string `json:"tenant,omitzero"`
	Since  int    `json:"since,omitzero"` // see config.View.Since
}

// FindHolder returns the agent or operator with that id, and whether view has one.
func FindHolder(view *config.View, kind Kind, id string) (Holder, bool) {
	if agent := view.Agent(id); kind == KindAgent && agent != nil {
		return Holder{kind, id, agent.Tenant, view.Since(config.KindAgent, id)}, true
	}
	if kind == KindOperator {
		if entry := operatorEntry(view, id); entry != nil {
			return Holder{kind, id, entry.Tenant, view.Since(config.KindOperator, id)}, true
		}
	}
	return Holder{}, false
}

func (h Holder) String() string { return string(h.Kind) + " " + h.ID }

// In reports whether view still has this very holder.
func (h Holder) In(view *config.View) bool {
	current, ok := FindHolder(view, h.Kind, h.ID)
	return ok && current.Tenant == h.Tenant && view.Same(config.Kind(h.Kind), h.ID, h.Since)
}

// A Key describes a key. It holds neither the secret nor its hash, so it is safe to show.
type Key struct {
	ID       string `json:"id"`
	Holder   Holder `json:"holder"`
	Note     string `json:"note,omitzero"`
	FromFile bool   `json:"from_file,omitzero"`

	Created    time.Time `json:"created"`
	CreatedBy  string    `json:"created_by,omitzero"`
	Expires    time.Time `json:"expires,omitzero"`
	Revoked    time.Time `json:"revoked,omitzero"`
	RevokedBy  string    `json:"revoked_by,omitzero"`
	ReplacedBy string    `json:"replaced_by,omitzero"` // the id of the key that it was rotated to
}

// A State says whether a key works.
type State string

// The states of a key.
const (
	Active  State = "active"
	Expired State = "expired"
	Revoked State = "revoked"
)

// State returns the key's state at a time.
func (k Key) State(now time.Time) State {
	switch {
	case !k.Revoked.IsZero():
		return Revoked
	case !k.Expires.IsZero() && !now.Before(k.Expires):
		return Expired
	}
	return Active
}

// ending reports whether the key was revoked or rotated. It then keeps its item, so that no file revives it.
func (k Key) ending() bool { return !k.Revoked.IsZero() || k.ReplacedBy != "" }

// HashKey returns what is stored in place of a key. White space around it does
// not count, as no header could carry it. Keys are long and random, so a slow hash would add nothing.
func HashKey(secret string) string { return wire.Digest([]byte(strings.TrimSpace(secret))) }

// CheckKey reports why a chosen string cannot be a key. The error does not quote it.
func CheckKey(secret string) error {
	switch secret = strings.TrimSpace(secret); {
	case len(secret) < MinKeyLength || len(secret) > MaxKeyLength:
		return fmt.Errorf("a key must have %d to %d characters; make one with `openssl rand -hex 32`", MinKeyLength, MaxKeyLength)
	case strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return errors.New("a key cannot hold a line break or another control character")
	case isJWT(secret):
		return errors.New("a key cannot be a JWT; list its issuer under issuers instead")
	}
	return nil
}

func newSecret(kind Kind) string {
	prefix := AgentKeyPrefix
	if kind == KindOperator {
		prefix = OperatorKeyPrefix
	}
	return prefix + (rand.Text() + rand.Text())[:40] // 200 bits
}

// newKeyID is unrelated to the hash, which would help someone who reads records to guess a chosen key.
func newKeyID() string { return "k" + strings.ToLower(rand.Text()[:11]) }
