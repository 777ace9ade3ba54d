package rig

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/superplanehq/fleet-manager/fleet"
)

// Process is a running manager, and the events that it has sent.
type Process struct {
	*fleet.Manager
	stop func()

	mu     sync.Mutex
	events []fleet.Event
}

// Spec is FleetID on the world's cloud.
func (w *World) Spec(p fleet.Policy) fleet.Spec {
	return fleet.Spec{ID: FleetID, Provider: w.Cloud, Policy: p}
}

// Start runs a manager of FleetID until the test ends.
func (w *World) Start(p fleet.Policy) *Process {
	return w.Run(context.Background(), fleet.Options{}, []fleet.Spec{w.Spec(p)})
}

// Manager returns a manager that is not running. Options default to the world's.
func (w *World) Manager(opts fleet.Options, specs []fleet.Spec, limits ...fleet.Limit) *fleet.Manager {
	w.tb.Helper()
	opts.ManagerID = cmp.Or(opts.ManagerID, ManagerID)
	if opts.Server == nil {
		opts.Server = w.Server
	}
	m, err := fleet.NewManager(opts)
	if err == nil {
		err = m.SetFleets(specs, limits...)
	}
	if err != nil {
		w.tb.Fatal(err)
	}
	return m
}

// Run runs a manager until ctx or the test ends.
func (w *World) Run(ctx context.Context, opts fleet.Options, specs []fleet.Spec, limits ...fleet.Limit) *Process {
	w.tb.Helper()
	p := &Process{Manager: w.Manager(opts, specs, limits...)}
	ctx, cancel := context.WithCancel(ctx)
	listening, stopListening := context.WithCancel(context.Background())
	events := p.Subscribe(listening, 1024)
	var wg sync.WaitGroup
	wg.Go(func() {
		defer stopListening()
		if err := p.Run(ctx); err != nil {
			w.tb.Errorf("Run: %v", err)
		}
	})
	wg.Go(func() {
		for e := range events {
			p.mu.Lock()
			p.events = append(p.events, e)
			p.mu.Unlock()
		}
	})
	p.stop = func() {
		cancel()
		wg.Wait()
	}
	w.tb.Cleanup(p.stop)
	return p
}

// Stop ends the process gracefully, and waits for it.
func (p *Process) Stop() { p.stop() }

// Fleet is the status of the first fleet.
func (p *Process) Fleet() fleet.FleetStatus { return p.Status().Fleets[0] }

// Events returns the events of a kind, or of all if that is empty, that have one of
// the given reasons, if any are given.
func (p *Process) Events(kind fleet.EventKind, reasons ...fleet.Reason) []fleet.Event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.events), func(e fleet.Event) bool {
		return kind != "" && e.Kind != kind || len(reasons) > 0 && !slices.Contains(reasons, e.Reason)
	})
}
