package demo

import (
	"context"
	"log/slog"
)

// notable leaves out the fleets' routine events, which would soon push the
// demo's instructions off the screen.
type notable struct{ slog.Handler }

func (h notable) Handle(ctx context.Context, r slog.Record) error {
	routine := false
	r.Attrs(func(a slog.Attr) bool {
		routine = a.Key == "event" && r.Level <= slog.LevelInfo
		return !routine
	})
	if routine {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h notable) WithAttrs(attrs []slog.Attr) slog.Handler {
	return notable{h.Handler.WithAttrs(attrs)}
}
