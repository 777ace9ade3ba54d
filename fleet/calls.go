package fleet

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
)

// pagesPerList is how many requests' worth of time a whole list gets.
const pagesPerList = 3

type callKey struct{ target, operation string }

// A callLog counts a fleet's calls.
type callLog struct {
	mu     sync.Mutex
	counts map[callKey]CallCount
}

func (l *callLog) note(key callKey, err error) {
	if errors.Is(err, context.Canceled) || errors.Is(err, errors.ErrUnsupported) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counts == nil {
		l.counts = map[callKey]CallCount{}
	}
	c := l.counts[key]
	c.Target, c.Operation = key.target, key.operation
	c.Count++
	if err != nil {
		c.Failed++
	}
	l.counts[key] = c
}

func (l *callLog) snapshot() []CallCount {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []CallCount
	for _, c := range l.counts {
		all = append(all, c)
	}
	slices.SortFunc(all, func(a, b CallCount) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Operation, b.Operation))
	})
	return all
}

// call gives one call a deadline, and counts it.
func call[T any](ctx context.Context, log *callLog, key callKey, timeout time.Duration, f func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err := f(ctx)
	log.note(key, err)
	return result, err
}

// meteredServer puts every call to a Server through call.
type meteredServer struct {
	server  Server
	log     *callLog
	timeout time.Duration
}

func (s meteredServer) GetFleet(ctx context.Context, fleetID string) (adminapi.Fleet, error) {
	return call(ctx, s.log, callKey{"server", "GetFleet"}, s.timeout, func(ctx context.Context) (adminapi.Fleet, error) {
		return s.server.GetFleet(ctx, fleetID)
	})
}

func (s meteredServer) GetCapacity(ctx context.Context, fleetID string, q adminapi.CapacityQuery) (adminapi.Capacity, error) {
	timeout := s.timeout
	if q.Wait > 0 {
		// No task is seen while a poll hangs, so it gets little more than its wait.
		timeout = q.Wait + min(timeout, unansweredFor)
	}
	return call(ctx, s.log, callKey{"server", "GetCapacity"}, timeout, func(ctx context.Context) (adminapi.Capacity, error) {
		return s.server.GetCapacity(ctx, fleetID, q)
	})
}

func (s meteredServer) ListTasks(ctx context.Context, fleetID string, q adminapi.TaskQuery) ([]adminapi.Task, error) {
	return call(ctx, s.log, callKey{"server", "ListTasks"}, s.timeout, func(ctx context.Context) ([]adminapi.Task, error) {
		return s.server.ListTasks(ctx, fleetID, q)
	})
}

func (s meteredServer) ListRunners(ctx context.Context, fleetID string, states ...adminapi.RunnerState) iter.Seq2[adminapi.Runner, error] {
	return func(yield func(adminapi.Runner, error) bool) {
		_, _ = call(ctx, s.log, callKey{"server", "ListRunners"}, pagesPerList*s.timeout, func(ctx context.Context) (struct{}, error) {
			for r, err := range s.server.ListRunners(ctx, fleetID, states...) {
				if !yield(r, err) || err != nil {
					return struct{}{}, err
				}
			}
			return struct{}{}, nil
		})
	}
}

func (s meteredServer) GetRunner(ctx context.Context, fleetID, runnerID string) (adminapi.Runner, error) {
	return call(ctx, s.log, callKey{"server", "GetRunner"}, s.timeout, func(ctx context.Context) (adminapi.Runner, error) {
		return s.server.GetRunner(ctx, fleetID, runnerID)
	})
}

func (s meteredServer) CreateRunner(ctx context.Context, fleetID string, req adminapi.CreateRunnerRequest) (adminapi.Grant, error) {
	return call(ctx, s.log, callKey{"server", "CreateRunner"}, s.timeout, func(ctx context.Context) (adminapi.Grant, error) {
		return s.server.CreateRunner(ctx, fleetID, req)
	})
}

func (s meteredServer) DeleteRunner(ctx context.Context, fleetID, runnerID string, states ...adminapi.RunnerState) (adminapi.Runner, error) {
	return call(ctx, s.log, callKey{"server", "DeleteRunner"}, s.timeout, func(ctx context.Context) (adminapi.Runner, error) {
		return s.server.DeleteRunner(ctx, fleetID, runnerID, states...)
	})
}

func (s meteredServer) SupportsConditionalDelete(ctx context.Context, fleetID string) (bool, error) {
	return call(ctx, s.log, callKey{"server", "SupportsConditionalDelete"}, s.timeout, func(ctx context.Context) (bool, error) {
		return s.server.SupportsConditionalDelete(ctx, fleetID)
	})
}

func (s meteredServer) ReportProviderDeleted(ctx context.Context, fleetID, runnerID string, owner adminapi.Ownership) error {
	_, err := call(ctx, s.log, callKey{"server", "ReportProviderDeleted"}, s.timeout, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.server.ReportProviderDeleted(ctx, fleetID, runnerID, owner)
	})
	return err
}
