package admin

import (
	"fmt"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// A holder is an agent or an operator, with the reference in its key field.
type holder struct {
	identity.Holder
	key string
}

func (h holder) problem(message, suggestion string) config.Problem {
	return config.Problem{Path: fmt.Sprintf("%ss[%s].key", h.Kind, h.ID), Message: message, Suggestion: suggestion}
}

func holdersOf(doc *config.Document) (holders []holder) {
	for _, agent := range doc.Agents {
		holders = append(holders, holder{identity.Holder{Kind: identity.KindAgent, ID: agent.ID, Tenant: agent.Tenant}, agent.Key})
	}
	for _, operator := range doc.Operators {
		holders = append(holders, holder{identity.Holder{Kind: identity.KindOperator, ID: operator.ID, Tenant: operator.Tenant}, operator.Key})
	}
	return holders
}

func holdersWithFileKeys(doc *config.Document) []holder {
	return slices.DeleteFunc(holdersOf(doc), func(h holder) bool { return h.key == "" })
}

// KeyHashes reads the variable behind each `key: ${VAR}` of doc, and hashes it
// for Apply, so that no key leaves the machine that has it. The error is config.Problems.
func KeyHashes(doc *config.Document, getenv func(string) string) ([]identity.FileKey, error) {
	var keys []identity.FileKey
	var problems config.Problems
	for _, h := range holdersWithFileKeys(doc) {
		value, err := config.Expand(h.key, func(ref config.Reference) (string, error) {
			if value := getenv(ref.Name); value != "" {
				return value, nil
			}
			return "", fmt.Errorf("%s is not set", ref)
		})
		if err == nil {
			err = identity.CheckKey(value)
		}
		if err != nil {
			problems = append(problems, h.problem(err.Error(), "set the variable to a long random string, or leave the key out and run `mcpgate keys create`"))
			continue
		}
		keys = append(keys, identity.FileKey{Holder: h.Holder, Hash: identity.HashKey(value)})
	}
	if problems != nil {
		return nil, problems
	}
	return keys, nil
}

// matchKeys returns the hash that came for each key of doc. Holders are taken
// from doc, and a hash that it does not call for is refused.
func matchKeys(file string, doc *config.Document, sent []identity.FileKey) ([]identity.FileKey, error) {
	var keys []identity.FileKey
	var problems config.Problems
	hashes := make(map[identity.Holder]string, len(sent))
	for _, key := range sent {
		hashes[identity.Holder{Kind: key.Holder.Kind, ID: key.Holder.ID}] = key.Hash
	}
	for _, h := range holdersWithFileKeys(doc) {
		hash, came := hashes[identity.Holder{Kind: h.Kind, ID: h.ID}]
		if !came {
			problem := h.problem("no hash came for "+h.key, "apply the file with `mcpgate apply`, where that variable is set")
			problem.File = file
			problems = append(problems, problem)
			continue
		}
		keys = append(keys, identity.FileKey{Holder: h.Holder, Hash: hash})
	}
	if problems != nil {
		return nil, problems
	}
	if len(keys) != len(sent) {
		return nil, Errorf(ErrInvalid, "%d key hashes came, and the file has %d keys", len(sent), len(keys))
	}
	return keys, nil
}

var errFileKey = Error{Code: ErrInvalid, Message: "a key's variable is read only where a file is applied; leave it out, and run `mcpgate keys create`"}
