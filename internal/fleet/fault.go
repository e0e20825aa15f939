package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
)

const (
	faultPartition = "lifecycle#faults"
	// faultLife ends a fault that no work comes back to clear. One that lasts is stored again each heartbeat.
	faultLife = 3 * heartbeatInterval
)

// An OwnFault is something wrong with the gateway itself that keeps it from checking or discovering servers, or from filtering calls or signing clients in.
// It counts against none of them.
type OwnFault struct {
	Time    time.Time `json:"time"`
	Server  string    `json:"server,omitzero"` // whose check or discovery met it, if it was one server's
	Filter  string    `json:"filter,omitzero"` // which failed a call, if that is the fault
	Issuer  string    `json:"issuer,omitzero"` // which failed a sign-in, if that is
	Message string    `json:"message"`
}

// A work is what can meet a fault. The same work clears the fault when it next succeeds.
type work struct{ kind, server string }

var (
	scheduleWork = work{kind: "schedule"}
	clockWork    = work{kind: "clock"}
)

func checkWork(server string) work     { return work{string(JobCheck), server} }
func discoveryWork(server string) work { return work{string(JobDiscover), server} }

func (w work) key() store.Key {
	return store.Key{Partition: faultPartition, Sort: w.kind + "#" + w.server}
}

// faults are the stored ones, by key.
type faults map[store.Key]OwnFault

// unsavedFaults holds those that the store did not take, since it may be the store that is at fault.
type unsavedFaults struct {
	mu     sync.Mutex
	faults faults
}

// set keeps a fault, or with nil drops it.
func (u *unsavedFaults) set(w work, fault *OwnFault) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if fault == nil {
		delete(u.faults, w.key())
		return
	}
	if u.faults == nil {
		u.faults = faults{}
	}
	u.faults[w.key()] = *fault
}

func (u *unsavedFaults) addTo(all faults) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.Copy(all, u.faults)
}

// OwnFaults returns the gateway's faults that are not yet mended, those of no one server first.
// One that could not be stored is known only to the instance that met it.
func (f *Fleet) OwnFaults(ctx context.Context) ([]OwnFault, error) {
	all, err := f.faults(ctx)
	if err != nil {
		return nil, err
	}
	f.unsaved.addTo(all)
	now := f.Now()
	current := slices.DeleteFunc(slices.Collect(maps.Values(all)), func(fault OwnFault) bool { return !within(fault.Time, now, faultLife) })
	slices.SortFunc(current, func(a, b OwnFault) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Message, b.Message))
	})
	return current, nil
}

func (f *Fleet) faults(ctx context.Context) (faults, error) {
	items, err := f.State.Query(ctx, store.Range{Partition: faultPartition})
	if err != nil {
		return nil, fmt.Errorf("read the gateway's own faults: %w", err)
	}
	all := make(faults, len(items))
	for _, item := range items {
		if all[item.Key], err = store.Decode[OwnFault](item); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// settle keeps err as the fault of a work, or with nil clears the one that it had. known are the stored faults,
// or nil if they have not been read.
func (f *Fleet) settle(ctx context.Context, w work, err error, known faults) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return // Work that was called off shows nothing.
	}
	ctx = context.WithoutCancel(ctx)
	if known == nil {
		known, _ = f.faults(ctx) // Without them a fault is stored again, or cleared the next time.
	}
	stored, exists := known[w.key()]
	switch {
	case err == nil:
		if f.unsaved.set(w, nil); exists {
			_ = f.State.Delete(ctx, w.key(), store.Always)
		}
	case !exists || !within(stored.Time, f.Now(), heartbeatInterval):
		f.saveFault(ctx, w, w.describe()+": "+err.Error(), f.Now().Add(faultLife))
	}
}

func (w work) describe() string {
	switch {
	case w == scheduleWork:
		return "the gateway could not schedule its checks and discoveries"
	case w.server == "":
		return "the gateway could not check its servers"
	case w == checkWork(w.server):
		return "the gateway could not check " + w.server
	}
	return "the gateway could not discover " + w.server
}

func (f *Fleet) saveFault(ctx context.Context, w work, message string, expires time.Time) {
	fault := &OwnFault{Time: f.Now().UTC(), Server: w.server, Message: sanitize(message, nil)}
	f.logger().WarnContext(ctx, "fault of the gateway's own", "server", w.server, "error", fault.Message)
	if _, err := store.Save(ctx, f.State, w.key(), fault, expires, store.Always); err == nil {
		fault = nil
	}
	f.unsaved.set(w, fault)
}

// noteFuture reports a stored time if it lies in the future. Whoever meets one replaces it at once, so the report
// stays for a heartbeat, or nobody would see it.
func (f *Fleet) noteFuture(ctx context.Context, stored time.Time) {
	now := f.Now()
	if !store.InFuture(stored, now) {
		return
	}
	if known, _ := f.faults(ctx); within(known[clockWork.key()].Time, now, time.Minute) {
		return
	}
	f.saveFault(ctx, clockWork, fmt.Sprintf("a stored time lay %s in the future, and was not trusted: a clock was fast when it was written, or this one is slow",
		config.Duration(stored.Sub(now).Round(time.Minute))), now.Add(heartbeatInterval))
}

// NoteFilterFault reports a filter's failure.
func (f *Fleet) NoteFilterFault(ctx context.Context, id string, cause error) {
	f.noteFault(ctx, work{kind: "filter#" + id}, OwnFault{Filter: id, Message: "the filter " + id + ": " + cause.Error()})
}

// NoteIssuerFault reports what failed a client's sign-in or refresh at an issuer.
func (f *Fleet) NoteIssuerFault(ctx context.Context, url string, cause error) {
	f.noteFault(ctx, work{kind: "issuer#" + url}, OwnFault{Issuer: url, Message: cause.Error()})
}

// noteFault keeps a fault for a heartbeat. Requests that pass do not clear it, since they would each have to look.
func (f *Fleet) noteFault(ctx context.Context, w work, fault OwnFault) {
	now := f.Now()
	if known, _ := f.faults(ctx); within(known[w.key()].Time, now, time.Minute) {
		return
	}
	fault.Time, fault.Message = now.UTC(), sanitize(fault.Message, nil)
	_, _ = store.Save(ctx, f.State, w.key(), fault, now.Add(heartbeatInterval), store.Always) // The log has it too.
}

// within reports whether a stored time lies less than d in the past. One in the future does not.
func within(stored, now time.Time, d time.Duration) bool {
	return now.Sub(stored) < d && !store.InFuture(stored, now)
}
