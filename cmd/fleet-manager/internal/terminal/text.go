// Package terminal writes text and tables for people, and JSON for programs. Much
// of what it writes comes from servers, clouds and runners, so it lets no control
// code through.
package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"golang.org/x/term"
)

// Is reports whether stream is a file that is connected to a terminal.
func Is(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Text returns s with every control code but newline and tab spelled out.
func Text(s string) string {
	var b strings.Builder
	for _, r := range strings.ReplaceAll(s, "\r\n", "\n") {
		if r != '\n' && r != '\t' && isControl(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Line returns s as Text does, but on one line.
func Line(s string) string {
	return strings.NewReplacer("\n", " ", "\t", " ").Replace(Text(s))
}

// Indent returns s as Text does, with each line indented and ended.
func Indent(s string) string {
	var b strings.Builder
	for line := range strings.SplitSeq(strings.TrimRight(Text(s), "\n"), "\n") {
		b.WriteString("    " + line + "\n")
	}
	return b.String()
}

func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Linef writes one formatted line, through Line.
func Linef(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, Line(fmt.Sprintf(format, args...)))
}

// JSON writes v, indented. The escapes of Text are valid in a JSON string, so a
// program reads the original value.
func JSON(w io.Writer, v any) error {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	_, err := io.WriteString(w, Text(b.String()))
	return err
}

// Duration returns d in at most two units, such as "3m20s" or "2d4h".
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
}

// Age returns the Duration from t to now, or nothing for the zero time.
func Age(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return Duration(now.Sub(t))
}

// Count returns n and the noun, which gets an "s" unless n is 1.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
