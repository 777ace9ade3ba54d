package adminapi

import "errors"

// What the server said, for errors.Is. An error that matches none of these is no
// information: a write may or may not have happened.
var (
	// ErrRunnerNotFound is the server's own word that the fleet has no such runner.
	// No other 404 matches it.
	ErrRunnerNotFound = errors.New("runner not found")
	// ErrFleetNotFound is the server's own word that it has no such fleet.
	ErrFleetNotFound = errors.New("fleet not found")
	// ErrFleetDisabled refuses a new runner in a disabled fleet.
	ErrFleetDisabled = errors.New("fleet is disabled")
	// ErrUnauthorized means that the token is missing, unknown, blocked or not an
	// installation admin's.
	ErrUnauthorized = errors.New("not authorized")
	// ErrStateConflict refuses to delete a runner in its present state.
	ErrStateConflict = errors.New("runner is in another state")
	// ErrAlreadyExists refuses a fleet id that is taken, or an idempotency key that
	// was used with other inputs.
	ErrAlreadyExists = errors.New("already exists")
	// ErrInvalid is any other request that the server understood and refused.
	ErrInvalid = errors.New("invalid request")
	// ErrIncompleteList means that the server cut a list off, and cannot page to
	// its end.
	ErrIncompleteList = errors.New("list is incomplete")
)
