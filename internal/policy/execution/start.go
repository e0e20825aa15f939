package execution

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/policy/step"
)

// MaxInput is the longest input that an execution keeps. With a longer one, only a repeat can resume it.
const MaxInput = 64 << 10

// A Start is what an execution began with, and keeps encrypted.
type Start struct {
	Input jsontext.Value `json:"input,omitzero"` // as the steps get it
	Steps []Step         `json:"steps"`          // an Outline
}

const (
	startPurpose  = "execution-start"
	valuesPurpose = "execution-values"
)

// Begin gives a new execution its steps and its input.
func (s *Store) Begin(ctx context.Context, e *Execution, flow *config.Workflow, input jsontext.Value) (err error) {
	start := Start{Steps: Outline(flow)}
	if len(input) <= MaxInput {
		start.Input = input
	}
	e.Workflow, e.Pin, e.Input, e.Steps = flow.ID, Pin(flow), Digest(input), WithoutArguments(start.Steps)
	e.Start, err = s.Box.EncryptJSON(ctx, startPurpose, start, []byte(e.ID))
	return err
}

// StartOf returns as much as the execution still has of what it began with.
func (s *Store) StartOf(ctx context.Context, e *Execution) (start Start, err error) {
	if e.Start != "" {
		err = s.Box.DecryptJSON(ctx, startPurpose, e.Start, []byte(e.ID), &start)
	}
	return start, err
}

// SetValues gives the execution what its later steps need of the earlier results.
func (s *Store) SetValues(ctx context.Context, e *Execution, values step.Values) (err error) {
	if len(values) > 0 {
		e.Values, err = s.Box.EncryptJSON(ctx, valuesPurpose, values, []byte(e.ID))
	}
	return err
}

// ValuesOf undoes SetValues.
func (s *Store) ValuesOf(ctx context.Context, e *Execution) (values step.Values, err error) {
	values = step.Values{}
	if e.Values != "" {
		err = s.Box.DecryptJSON(ctx, valuesPurpose, e.Values, []byte(e.ID), &values)
	}
	return values, err
}
