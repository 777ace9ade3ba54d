package adminapi

import (
	"cmp"
	"context"
	"net/http"
)

// fleetRow tells a disabled fleet from a reply that does not say.
type fleetRow struct {
	Fleet
	Enabled *bool `json:"enabled"`
}

func (r *fleetRow) complete(wantID string) error {
	switch err := checkID("fleet", r.ID, wantID); {
	case err != nil:
		return err
	case r.Enabled == nil:
		return missing("enabled")
	case r.RunnerVersion == "":
		return missing("runnerVersion")
	}
	r.Fleet.Enabled = *r.Enabled
	return nil
}

type fleetReply struct {
	wantID string
	Row    fleetRow `json:"fleet"`
}

func (r *fleetReply) check() error { return r.Row.complete(r.wantID) }

type fleetsReply struct {
	Rows []fleetRow `json:"fleets"`
}

func (r *fleetsReply) check() (err error) {
	if r.Rows == nil {
		return missing("fleets")
	}
	for i := range r.Rows {
		err = cmp.Or(err, r.Rows[i].complete(""))
	}
	return err
}

// fleetBody is the body of a create or an update.
type fleetBody struct {
	FleetID       string     `json:"fleetId,omitempty"`
	RunnerVersion *string    `json:"runnerVersion,omitempty"`
	Spec          *FleetSpec `json:"spec,omitempty"`
	Enabled       *bool      `json:"enabled,omitempty"`
}

// ListFleets returns the installation's fleets, by id.
func (c *Client) ListFleets(ctx context.Context) ([]Fleet, error) {
	var out fleetsReply
	if _, err := c.do(ctx, request{method: http.MethodGet, maxReply: largestList}, &out); err != nil {
		return nil, err
	}
	fleets := make([]Fleet, len(out.Rows))
	for i, row := range out.Rows {
		fleets[i] = row.Fleet
	}
	return fleets, nil
}

// GetFleet reads a fleet's row.
func (c *Client) GetFleet(ctx context.Context, fleetID string) (Fleet, error) {
	return c.fleetCall(ctx, fleetID, request{method: http.MethodGet, path: []string{fleetID}})
}

// CreateFleet adds a fleet. It fails with ErrAlreadyExists if the id is taken.
func (c *Client) CreateFleet(ctx context.Context, req CreateFleetRequest) (Fleet, error) {
	body := fleetBody{FleetID: req.ID, RunnerVersion: &req.RunnerVersion, Spec: &req.Spec, Enabled: req.Enabled}
	return c.fleetCall(ctx, req.ID, request{method: http.MethodPost, body: body})
}

// UpdateFleet changes a fleet's row, and returns it.
func (c *Client) UpdateFleet(ctx context.Context, fleetID string, u FleetUpdate) (Fleet, error) {
	body := fleetBody{RunnerVersion: u.RunnerVersion, Spec: u.Spec, Enabled: u.Enabled}
	return c.fleetCall(ctx, fleetID, request{method: http.MethodPatch, path: []string{fleetID}, body: body})
}

func (c *Client) fleetCall(ctx context.Context, fleetID string, req request) (Fleet, error) {
	out := fleetReply{wantID: fleetID}
	if _, err := c.do(ctx, req, &out); err != nil {
		return Fleet{}, err
	}
	return out.Row.Fleet, nil
}
