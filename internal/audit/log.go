package audit

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
)

// DefaultRetention applies where a retention of zero is given.
const DefaultRetention = 90 * 24 * time.Hour

// A record over maxRecord has its fields cut, so that no caller can make its own too large to store.
const (
	maxRecord = 32 << 10
	maxField  = 512
	maxList   = 32
)

// A Log is the audit table.
type Log struct {
	Table  store.Table
	Now    func() time.Time
	Logger *slog.Logger // nil for the default
	// SealKey returns the Sealer's key, with which listings check the index. Without it they scan.
	SealKey func(ctx context.Context) ([]byte, error)

	// In Unix nanoseconds: how far this process last saw the chain reach, and the first record that it filed before that.
	sealedThrough, lateWrite atomic.Int64
}

// Write sets r's time and stores it with one Put, even if ctx is cancelled. If that fails, the
// record goes to the logger. A record without a call id gets one, and one without a phase is an outcome.
func (l *Log) Write(ctx context.Context, r *Record, retention time.Duration) error {
	r.Time, r.Phase = l.Now().UTC(), cmp.Or(r.Phase, PhaseOutcome)
	if r.Call == "" {
		r.Call = NewID(r.Time)
	}
	l.noteWrite(r.Time)
	value, err := wire.Marshal(r)
	if err != nil || len(value) > maxRecord {
		value, err = wire.Marshal(truncated(*r))
	}
	if err == nil {
		item := store.Item{Key: recordKey(r), Value: value, Expires: r.Time.Add(cmp.Or(retention, DefaultRetention))}
		_, err = l.Table.Put(context.WithoutCancel(ctx), item, store.IfAbsent)
	}
	if err != nil {
		cmp.Or(l.Logger, slog.Default()).ErrorContext(ctx, "audit write lost", "call", r.Call, "error", err.Error(), "record", string(value))
		return fmt.Errorf("store the %s of call %s: %w", r.Phase, r.Call, err)
	}
	return nil
}

func truncated(r Record) *Record {
	for _, field := range []*string{
		&r.Action, &r.Tenant, &r.Agent, &r.Person, &r.Issuer, &r.Subject, &r.Key, &r.Operator,
		&r.Run, &r.Flow, &r.Task, &r.Subtask, &r.Trace, &r.Via, &r.Server, &r.Tool, &r.Name,
		&r.Effect, &r.Target, &r.Approval, &r.ApprovedBy, &r.Rule, &r.Error,
	} {
		*field = visible.Clip(*field, maxField)
	}
	r.Summary = visible.Clip(r.Summary, MaxArguments)
	for _, list := range []*[]string{&r.Scopes, &r.Targets} {
		kept := slices.Clone((*list)[:min(len(*list), maxList)])
		for i := range kept {
			kept[i] = visible.Clip(kept[i], maxField/2)
		}
		if len(*list) > maxList {
			kept = append(kept, visible.Ellipsis)
		}
		*list = kept
	}
	if slices.ContainsFunc(r.Groups, func(name string) bool { return len(name) > config.MaxGroupName }) {
		r.Membership = config.Membership{} // A part of a name would be another name.
	}
	if len(r.Arguments) == 0 {
		r.Arguments = nil
	} else if len(r.Arguments) > MaxArguments || !r.Arguments.IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) {
		r.Arguments, r.ArgumentsCut = wire.Quote(visible.Clip(string(r.Arguments), MaxArguments/2)), true
	}
	return &r
}

// decode never fails: one damaged item must not hide the records around it, or stop the sealer.
func decode(item store.Item) Record {
	var r Record
	err := wire.Unmarshal(item.Value, &r)
	if err == nil && r.Call != "" {
		return r
	}
	// The key still says which record it was.
	call, phase, _ := strings.Cut(strings.TrimPrefix(item.Sort[timeKeyLength:], "#"), "#")
	r = Record{Call: call, Phase: PhaseOutcome, Time: keyTime(item.Sort), Outcome: OutcomeUnreadable, Error: "it names no call"}
	if phase == string(PhaseIntent[:1]) || phase == string(renewal) {
		r.Phase = PhaseIntent
	}
	if err != nil {
		r.Error = err.Error()
	}
	return r
}
