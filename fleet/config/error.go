package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/superplanehq/fleet-manager/fleet/internal/document"
)

// Error lists everything that is wrong with a config file or a plan file.
type Error struct {
	// Source is the file's path, or the name of the variable that held the text.
	Source   string
	Problems []Problem

	partial *Config
}

// Partial returns the top-level settings of a refused config, as far as they could be
// read, or nil if its text could not be parsed. They are unchecked, and hold no fleet.
// They serve to find a running manager, which keeps its last good config.
func (e *Error) Partial() *Config { return e.partial }

// Error returns one line for each problem.
func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		lines[i] = p.String()
		if e.Source != "" {
			lines[i] = e.Source + ": " + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

// Problem is a mistake in a file, or a warning about it. It holds no secret.
type Problem struct {
	// Line counts from 1. It is 0 for a problem that has no place in the file.
	Line int `json:"line,omitempty"`
	// Key is a path such as "fleets[0].aws.ami", or empty.
	Key string `json:"key,omitempty"`
	// Message gives the cause and the fix.
	Message string `json:"message"`
}

// String returns the line, the key and the message.
func (p Problem) String() string {
	text := p.Message
	if p.Key != "" {
		text = p.Key + ": " + text
	}
	if p.Line > 0 {
		text = fmt.Sprintf("line %d: %s", p.Line, text)
	}
	return text
}

func problems(found []document.Problem) []Problem {
	var out []Problem
	for _, p := range found {
		out = append(out, Problem(p))
	}
	return out
}

// failure returns the decoder's problems as an *Error, or nil.
func failure(source string, d *document.Decoder) error {
	if found := d.Problems(); len(found) > 0 {
		return &Error{Source: source, Problems: problems(found)}
	}
	return nil
}

// relative merges errors about new values of the fleet at path. Such values have
// no line in the config file, and their keys start from the fleet.
func relative(path string, errs ...error) error {
	merged := &Error{}
	for _, err := range errs {
		if e, ok := errors.AsType[*Error](err); ok {
			for _, p := range e.Problems {
				merged.Problems = append(merged.Problems, Problem{Key: strings.TrimPrefix(p.Key, path+"."), Message: p.Message})
			}
		}
	}
	return merged
}
