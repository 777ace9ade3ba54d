package adminapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"
)

type runnerReply struct {
	fleetID, wantID string

	Runner Runner `json:"runner"`
}

func (r *runnerReply) check() error {
	return cmp.Or(checkID("runner", r.Runner.ID, r.wantID), r.Runner.check(r.fleetID))
}

// runnerCall makes a request about one runner, at its path plus the verb.
func (c *Client) runnerCall(ctx context.Context, fleetID, runnerID, verb string, req request) (Runner, error) {
	if strings.TrimSpace(runnerID) == "" {
		return Runner{}, fmt.Errorf("%w: the runner id is empty", ErrInvalid)
	}
	req.path = []string{fleetID, "runners", runnerID + verb}
	out := runnerReply{fleetID: fleetID, wantID: runnerID}
	if _, err := c.do(ctx, req, &out); err != nil {
		return Runner{}, err
	}
	return out.Runner, nil
}

// GetRunner reads one runner. Only the server's own word matches ErrRunnerNotFound.
func (c *Client) GetRunner(ctx context.Context, fleetID, runnerID string) (Runner, error) {
	return c.runnerCall(ctx, fleetID, runnerID, "", request{method: http.MethodGet})
}

// DeleteRunner ends a runner and returns its record. A server with conditional
// deletes fails with ErrStateConflict unless the runner is in one of the given
// states. Any other server cancels the task of a busy runner, and returns it as
// busy: the machine is free only if the returned state is RunnerTerminated.
func (c *Client) DeleteRunner(ctx context.Context, fleetID, runnerID string, states ...RunnerState) (Runner, error) {
	r, err := c.runnerCall(ctx, fleetID, runnerID, "", request{method: http.MethodDelete, query: url.Values{"states": statesQuery(states)}})
	if err == nil && r.State == RunnerBusy && len(states) > 0 && !slices.Contains(states, RunnerBusy) {
		c.conditionalDelete.learn(false)
	}
	return r, err
}

// SupportsConditionalDelete reports whether DeleteRunner honours its states. It
// finds out by deleting a runner that does not exist, and remembers the answer for
// a few minutes.
func (c *Client) SupportsConditionalDelete(ctx context.Context, fleetID string) (bool, error) {
	answer, done := c.conditionalDelete.ask(ctx)
	defer done()
	if answer != unknown {
		return answer == present, nil
	}
	// A server that reads the states refuses this one before it looks for the runner.
	_, err := c.DeleteRunner(ctx, fleetID, uuid.NewString(), "probe")
	if err != nil && !errors.Is(err, ErrRunnerNotFound) && !errors.Is(err, ErrInvalid) {
		return false, err
	}
	supported := refusedArgument(err, "state")
	c.conditionalDelete.learn(supported)
	return supported, nil
}

// ReportProviderDeleted says that a terminated runner's machine has gone. The owner
// must be the one that the runner was created with. A server without the route
// gives errors.ErrUnsupported, and is then not asked again for a few minutes.
func (c *Client) ReportProviderDeleted(ctx context.Context, fleetID, runnerID string, owner Ownership) error {
	answer, done := c.providerDeleted.ask(ctx)
	defer done()
	if answer == absent {
		return errors.ErrUnsupported
	}
	_, err := c.runnerCall(ctx, fleetID, runnerID, ":provider-deleted", request{method: http.MethodPost, body: ownerBody(owner)})
	if unsupported := errors.Is(err, errors.ErrUnsupported); unsupported || err == nil {
		c.providerDeleted.learn(!unsupported)
	}
	return err
}
