package fleet

import (
	"errors"
	"strings"

	"github.com/superplanehq/fleet-manager/bootstrap"
)

// longestMessage bounds what a cloud's error can put into a log line or a status.
const longestMessage = 2000

// A redactedError matches what its cause matches, but does not hand the cause
// out: its text may hold a secret.
type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string        { return e.text }
func (e *redactedError) Is(target error) bool { return errors.Is(e.cause, target) }

// redact is where every error from outside passes before it is kept or shown.
func redact(err error, tokens ...bootstrap.Token) error {
	text := bootstrap.Redact(err.Error(), tokens...)
	if len(text) > longestMessage {
		text = strings.ToValidUTF8(text[:longestMessage], "") + "…"
	}
	return &redactedError{text, err}
}
