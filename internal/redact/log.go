package redact

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"mcpgate/internal/mcp/wire"
)

// Handler returns a handler that masks each message and attribute before next gets it.
func Handler(next slog.Handler) slog.Handler { return handler{next: next} }

type handler struct {
	next   slog.Handler
	secret bool // inside a group with a secret name
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.next.WithGroup(name), h.secret || SecretName(name)}
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.next.WithAttrs(h.maskAll(attrs)), h.secret}
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	masked := slog.NewRecord(r.Time, r.Level, MaskText(r.Message), r.PC)
	r.Attrs(func(a slog.Attr) bool {
		masked.AddAttrs(h.mask(a))
		return true
	})
	return h.next.Handle(ctx, masked)
}

func (h handler) maskAll(attrs []slog.Attr) []slog.Attr {
	attrs = slices.Clone(attrs)
	for i := range attrs {
		attrs[i] = h.mask(attrs[i])
	}
	return attrs
}

func (h handler) mask(a slog.Attr) slog.Attr {
	a.Value = a.Value.Resolve()
	switch kind := a.Value.Kind(); {
	case kind != slog.KindBool && (h.secret || SecretName(a.Key)):
		a.Value = slog.StringValue(Marker)
	case kind == slog.KindString:
		a.Value = slog.StringValue(MaskText(a.Value.String()))
	case kind == slog.KindGroup:
		a.Value = slog.GroupValue(h.maskAll(a.Value.Group())...)
	case kind == slog.KindAny:
		a.Value = maskAny(a.Value)
	}
	return a
}

// maskAny keeps a value's type unless something in it must be hidden.
func maskAny(v slog.Value) slog.Value {
	value := v.Any()
	switch value := value.(type) {
	case error:
		return slog.StringValue(MaskText(fmt.Sprint(value))) // Sprint survives a nil pointer.
	case []byte:
		return slog.StringValue(MaskText(string(value)))
	}
	encoded, err := wire.Marshal(value)
	if err == nil {
		if masked, changed := Mask(encoded); changed {
			return slog.AnyValue(masked)
		}
	}
	if _, prints := value.(fmt.Stringer); prints || err != nil {
		if text := fmt.Sprintf("%+v", value); SecretValue(text) {
			return slog.StringValue(MaskText(text))
		}
	}
	return v
}
