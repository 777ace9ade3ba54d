package fleet

import "time"

// Each kind of action has a lane of its own, so that none waits for another kind.
type laneID int

const (
	readLane laneID = iota
	endLane
	deleteLane
	autopsyLane
	reportLane
	laneCount
)

// failuresToSlowDown is how many actions of a lane must fail in a row before the
// fault is taken to be general, and the lane falls back to single attempts.
const failuresToSlowDown = 8

func (k actionKind) lane() laneID {
	switch k {
	case actEnd:
		return endLane
	case actDelete:
		return deleteLane
	case actAutopsy:
		return autopsyLane
	case actReportDeleted:
		return reportLane
	default:
		return readLane
	}
}

func (id laneID) width(conditionalDeletes bool) int {
	switch id {
	case endLane:
		if conditionalDeletes {
			return 16
		}
		// Each call in flight is a chance for a task to land unseen and be canceled.
		return 4
	case deleteLane:
		return 256 // enough for a provider to batch
	case readLane:
		return 32
	default:
		return 8
	}
}

type lane struct {
	inFlight int
	failures int
	retry    backoff
}

func (l *lane) free(width int, now time.Time) int {
	switch {
	case l.failures < failuresToSlowDown:
		return width - l.inFlight
	case l.retry.ready(now):
		return 1 - l.inFlight
	default:
		return 0
	}
}

func (l *lane) settle(err error, now time.Time, longestPause time.Duration) {
	l.inFlight--
	if err == nil {
		l.failures, l.retry = 0, backoff{}
		return
	}
	l.failures++
	if l.failures >= failuresToSlowDown && l.retry.ready(now) {
		l.retry.fail(now, time.Second, longestPause)
	}
}
