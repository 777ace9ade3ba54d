package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/terminal"
)

// Text returns a handler that writes lines for a person. The fleet comes first,
// and an error or a console goes on indented lines below.
func Text(w io.Writer, level slog.Level) slog.Handler {
	return text{w: w, mu: new(sync.Mutex), level: level}
}

type text struct {
	w     io.Writer
	mu    *sync.Mutex
	level slog.Level
	attrs []slog.Attr
}

func (h text) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h text) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

// WithGroup changes nothing, since logr has no groups.
func (h text) WithGroup(string) slog.Handler { return h }

func (h text) Handle(_ context.Context, r slog.Record) error {
	var fleet, fields, below string
	add := func(a slog.Attr) bool {
		switch value := a.Value.Resolve().String(); a.Key {
		case "fleet_id":
			fleet = "[" + value + "] "
		case logrErrorKey, errorKey, "console":
			below += terminal.Indent(value)
		case "event", "event_id", "provider": // of use only to a program
		default:
			if value == "" || strings.ContainsAny(value, " \t\n\"=") {
				value = strconv.Quote(value)
			}
			fields += " " + a.Key + "=" + value
		}
		return true
	}
	for _, a := range h.attrs {
		add(a)
	}
	r.Attrs(add)

	line := fmt.Sprintf("%s %-5s %s%s %s", r.Time.Format(time.TimeOnly), levelName(r.Level), fleet, r.Message, fields)
	h.mu.Lock()
	defer h.mu.Unlock()
	_, err := io.WriteString(h.w, strings.TrimSpace(terminal.Line(line))+"\n"+below)
	return err
}
