package pace

import (
	"context"
	"time"
)

const (
	turnstileWidth = 4
	// longestTurn is long enough that reads do not pile up in a process that is short
	// of CPU, and lets four a second through however slow they are.
	longestTurn = time.Second
)

// Turnstile makes fleets take turns at one kind of read. Fleets that began together
// would otherwise read together for ever, each with a connection and a reply in
// memory. A slow call carries on after its turn has ended, so it holds others up only briefly.
type Turnstile struct{ taken chan struct{} }

// NewTurnstile returns a turnstile with all its turns free.
func NewTurnstile() *Turnstile { return &Turnstile{make(chan struct{}, turnstileWidth)} }

// Enter waits for a turn, and returns the function that ends it. A nil Turnstile
// lets everyone through.
func (t *Turnstile) Enter(ctx context.Context) (leave func(), err error) {
	if t == nil {
		return func() {}, nil
	}
	select {
	case t.taken <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	overdue := time.AfterFunc(longestTurn, func() { <-t.taken })
	return func() {
		if overdue.Stop() {
			<-t.taken
		}
	}, nil
}
