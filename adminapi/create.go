package adminapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/superplanehq/fleet-manager/bootstrap"
)

type ownerBody struct {
	ManagerID string `json:"fleetManagerId,omitempty"`
	Provider  string `json:"provider,omitempty"`
}

type createBody struct {
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
	Ephemeral      bool   `json:"ephemeral"`
	TaskID         string `json:"taskId,omitempty"`
	ownerBody
}

type grantReply struct {
	runnerReply
	Token     bootstrap.Token `json:"registrationToken"`
	ExpiresAt time.Time       `json:"registrationExpiresAt"`
	URL       string          `json:"runnerApiUrl"`
}

func (r *grantReply) check() error {
	switch err := r.runnerReply.check(); {
	case err != nil:
		return err
	case r.Runner.RunnerVersion == "":
		return missing("runnerVersion")
	case r.Token == "":
		return missing("registrationToken")
	case r.ExpiresAt.IsZero():
		return missing("registrationExpiresAt")
	default:
		return nil
	}
}

// CreateRunner makes a pending runner, once for each idempotency key. A repeat may
// return a runner that is no longer pending. Ownership is left out for a server
// that does not know it, and a key can be repeated across an upgrade.
func (c *Client) CreateRunner(ctx context.Context, fleetID string, req CreateRunnerRequest) (Grant, error) {
	if req.Ownership == (Ownership{}) {
		return c.create(ctx, fleetID, req, false)
	}
	answer, done := c.ownership.ask(ctx)
	defer done()
	owned := answer != absent
	grant, err := c.create(ctx, fleetID, req, owned)
	if owned && refusedArgument(err, "unknown field") {
		c.ownership.learn(false)
		return c.create(ctx, fleetID, req, false)
	}
	if owned && err == nil {
		c.ownership.learn(true)
	}
	if errors.Is(err, ErrAlreadyExists) {
		// The key may date from when the answer was the other one.
		if replayed, otherErr := c.create(ctx, fleetID, req, !owned); !errors.Is(otherErr, ErrInvalid) {
			return replayed, otherErr
		}
	}
	return grant, err
}

func (c *Client) create(ctx context.Context, fleetID string, req CreateRunnerRequest, owned bool) (Grant, error) {
	body := createBody{IdempotencyKey: req.IdempotencyKey, Ephemeral: req.Ephemeral, TaskID: req.TaskID}
	if owned {
		body.ownerBody = ownerBody(req.Ownership)
	}
	out := grantReply{runnerReply: runnerReply{fleetID: fleetID}}
	if _, err := c.do(ctx, request{method: http.MethodPost, path: []string{fleetID, "runners"}, body: body}, &out); err != nil {
		return Grant{}, err
	}
	// The runner appends this suffix itself, and only some servers send it.
	base := strings.TrimRight(strings.TrimSuffix(strings.TrimRight(out.URL, "/"), "/runner/v1"), "/")
	return Grant{Runner: out.Runner, Token: out.Token, ExpiresAt: out.ExpiresAt, RunnerAPIURL: cmp.Or(base, c.baseURL)}, nil
}
