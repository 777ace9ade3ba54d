// Package logging formats the manager's log: JSON for collectors, text for people.
package logging

import (
	"io"
	"log/slog"
)

// The key under which logr passes an error, and the one that the log has for it.
const (
	logrErrorKey = "err"
	errorKey     = "error"
)

// JSON returns a handler that writes one object for each line.
func JSON(w io.Writer, level slog.Level) slog.Handler {
	return slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch a.Key {
		case logrErrorKey:
			a.Key = errorKey
		case slog.LevelKey:
			if level, ok := a.Value.Any().(slog.Level); ok {
				a.Value = slog.StringValue(levelName(level))
			}
		}
		return a
	}})
}

// levelName calls all of logr's verbose levels DEBUG, where slog says "DEBUG+3".
func levelName(level slog.Level) string {
	if level < slog.LevelInfo {
		level = slog.LevelDebug
	}
	return level.String()
}
