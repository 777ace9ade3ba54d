package adminapitest

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/superplanehq/fleet-manager/adminapi"
)

type fleetRecord struct {
	adminapi.Fleet
	// revision tells apart updates made in one instant of virtual time.
	revision int
	runners  table[adminapi.RunnerState, *runnerRecord]
	tasks    table[adminapi.TaskState, *taskRecord]
	// ready holds the idle runners that are connected and have no task.
	ready       index[*runnerRecord]
	dispatching bool
}

func (f *fleetRecord) view() adminapi.Fleet {
	row := f.Fleet
	row.Spec = cloneSpec(row.Spec)
	return row
}

func cloneSpec(spec adminapi.FleetSpec) adminapi.FleetSpec {
	spec.Capabilities = append([]string{}, spec.Capabilities...)
	return spec
}

func (s *Server) fleet(id string) (*fleetRecord, error) {
	if f, ok := s.fleets[strings.TrimSpace(id)]; ok {
		return f, nil
	}
	return nil, notFound("fleet not found", adminapi.ErrFleetNotFound)
}

// ListFleets returns every fleet, by id.
func (s *Server) ListFleets(ctx context.Context) ([]adminapi.Fleet, error) {
	return serve(ctx, s, Call{Operation: OpListFleets}, nil, func() ([]adminapi.Fleet, error) { return s.listFleets(), nil })
}

func (s *Server) listFleets() []adminapi.Fleet {
	defer s.lock()()
	rows := []adminapi.Fleet{}
	for _, id := range slices.Sorted(maps.Keys(s.fleets)) {
		rows = append(rows, s.fleets[id].view())
	}
	return rows
}

// GetFleet reads a fleet's row.
func (s *Server) GetFleet(ctx context.Context, fleetID string) (adminapi.Fleet, error) {
	return serve(ctx, s, Call{Operation: OpGetFleet, FleetID: fleetID}, nil, func() (adminapi.Fleet, error) { return s.getFleet(fleetID) })
}

func (s *Server) getFleet(fleetID string) (adminapi.Fleet, error) {
	defer s.lock()()
	f, err := s.fleet(fleetID)
	if err != nil {
		return adminapi.Fleet{}, err
	}
	return f.view(), nil
}

// CreateFleet adds a fleet.
func (s *Server) CreateFleet(ctx context.Context, req adminapi.CreateFleetRequest) (adminapi.Fleet, error) {
	return serve(ctx, s, Call{Operation: OpCreateFleet, FleetID: req.ID}, nil, func() (adminapi.Fleet, error) { return s.createFleet(req) })
}

func (s *Server) createFleet(req adminapi.CreateFleetRequest) (adminapi.Fleet, error) {
	defer s.lock()()
	id, version := strings.TrimSpace(req.ID), strings.TrimSpace(req.RunnerVersion)
	switch {
	case id == "":
		return adminapi.Fleet{}, invalid("fleet id is required")
	case version == "":
		return adminapi.Fleet{}, invalid("runner version is required")
	case s.fleets[id] != nil:
		return adminapi.Fleet{}, taken("fleet already exists")
	}
	s.fleets[id] = &fleetRecord{
		Fleet: adminapi.Fleet{
			ID: id, Enabled: req.Enabled == nil || *req.Enabled, RunnerVersion: version, Spec: cloneSpec(req.Spec),
			CreatedAt: s.stamp(), UpdatedAt: s.stamp(),
		},
		runners: table[adminapi.RunnerState, *runnerRecord]{},
		tasks:   table[adminapi.TaskState, *taskRecord]{},
	}
	return s.fleets[id].view(), nil
}

// UpdateFleet changes a fleet's row. That ends no runner and wakes no long poll.
func (s *Server) UpdateFleet(ctx context.Context, fleetID string, u adminapi.FleetUpdate) (adminapi.Fleet, error) {
	return serve(ctx, s, Call{Operation: OpUpdateFleet, FleetID: fleetID}, nil, func() (adminapi.Fleet, error) { return s.updateFleet(fleetID, u) })
}

func (s *Server) updateFleet(fleetID string, u adminapi.FleetUpdate) (adminapi.Fleet, error) {
	defer s.lock()()
	f, err := s.fleet(fleetID)
	switch {
	case err != nil:
		return adminapi.Fleet{}, err
	case u == adminapi.FleetUpdate{}:
		return adminapi.Fleet{}, invalid("at least one field is required")
	case u.RunnerVersion != nil && strings.TrimSpace(*u.RunnerVersion) == "":
		return adminapi.Fleet{}, invalid("runner version is required")
	}
	if u.RunnerVersion != nil {
		f.RunnerVersion = strings.TrimSpace(*u.RunnerVersion)
	}
	if u.Enabled != nil {
		f.Enabled = *u.Enabled
	}
	if u.Spec != nil {
		f.Spec = cloneSpec(*u.Spec)
	}
	f.UpdatedAt = s.stamp()
	f.revision++
	return f.view(), nil
}
