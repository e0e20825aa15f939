package schema

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// A report gathers the faults of one value, in the form in which the compiler gives those of a schema.
// It is nil while only a verdict is sought.
type report struct {
	path   []string
	faults []*jsonschema.ValidationError
	room   *int // for more faults, in this report and all related ones
}

// add notes a fault, and reports whether to look for more.
func (r *report) add(fault jsonschema.ErrorKind, causes ...*jsonschema.ValidationError) bool {
	if r == nil {
		return false
	}
	r.faults = append(r.faults, &jsonschema.ValidationError{InstanceLocation: r.path, ErrorKind: fault, Causes: causes})
	*r.room--
	return r.open()
}

// open reports whether more faults are wanted.
func (r *report) open() bool { return r != nil && *r.room > 0 }

// at returns an empty report on the same value, or on a part of it.
func (r *report) at(steps ...string) *report {
	return &report{path: slices.Concat(r.path, steps), room: r.room}
}

// all returns the faults as one.
func (r *report) all() *jsonschema.ValidationError {
	if len(r.faults) == 1 {
		return r.faults[0]
	}
	return &jsonschema.ValidationError{InstanceLocation: r.path, ErrorKind: &kind.Group{}, Causes: r.faults}
}
