package fleet

import (
	"math/rand/v2"
	"time"
)

// A backoff spaces the attempts at something that keeps failing.
type backoff struct {
	failures int
	notUntil time.Time
}

func (b *backoff) ready(now time.Time) bool { return !now.Before(b.notUntil) }

// fail doubles the pause, from first up to longest.
func (b *backoff) fail(now time.Time, first, longest time.Duration) {
	b.notUntil = now.Add(pause(b.failures, first, longest))
	b.failures++
}

// pause is a little short at random, so that what failed together does not all
// come back together.
func pause(failures int, first, longest time.Duration) time.Duration {
	d := min(first<<min(failures, 20), longest)
	return d - rand.N(d/5+1)
}
