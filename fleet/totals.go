package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
)

type callKey struct{ target, operation string }

type eventKey struct {
	kind   EventKind
	reason Reason
}

// totals are a fleet's counters. The keepers of its present and former places share
// them, so that they only grow when it moves.
type totals struct {
	mu     sync.Mutex
	time   MachineTime
	calls  map[callKey]CallCount
	events map[eventKey]EventCount
}

func newTotals() *totals {
	return &totals{calls: map[callKey]CallCount{}, events: map[eventKey]EventCount{}}
}

func (t *totals) addCall(key callKey, err error) {
	if errors.Is(err, context.Canceled) || errors.Is(err, errors.ErrUnsupported) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.calls[key]
	c.Target, c.Operation = key.target, key.operation
	c.Count++
	if err != nil {
		c.Failed++
	}
	t.calls[key] = c
}

func (t *totals) addEvent(e Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := eventKey{e.Kind, e.Reason}
	t.events[key] = EventCount{Kind: e.Kind, Reason: e.Reason, Count: t.events[key].Count + 1}
}

func (t *totals) addTime(more MachineTime) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.time.Booting += more.Booting
	t.time.Idle += more.Idle
	t.time.Busy += more.Busy
	t.time.Wasted += more.Wasted
}

func (t *totals) fill(s *FleetStatus) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.MachineTime = t.time
	s.Calls = slices.SortedFunc(maps.Values(t.calls), func(a, b CallCount) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Operation, b.Operation))
	})
	s.Events = slices.SortedFunc(maps.Values(t.events), func(a, b EventCount) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Reason, b.Reason))
	})
}
