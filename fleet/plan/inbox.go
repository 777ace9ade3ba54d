package plan

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/superplanehq/fleet-manager/fleet/config"
	"github.com/superplanehq/fleet-manager/fleet/internal/statefile"
)

// A Client leaves NAME.request in the inbox. The Executor takes it by renaming it, so
// that it is either withdrawn or carried out, never both, and leaves NAME.reply.
const (
	requestSuffix = ".request"
	takenSuffix   = ".taken"
	replySuffix   = ".reply"

	// requestLife is how long a Client waits for a request to be taken, and then answered.
	requestLife = 45 * time.Second
	// litterAge is when a file in the inbox no longer has anyone waiting for it.
	litterAge = 10 * time.Minute
)

type action string

const (
	actionSubmit action = "submit"
	actionCancel action = "cancel"
	actionResume action = "resume"
	actionClear  action = "clearOverrides"
)

type request struct {
	Action    action `json:"action"`
	ManagerID string `json:"managerId"`
	// Expires keeps the request of a killed command from running much later.
	Expires time.Time `json:"expires"`
	// Source and Text are a plan file, and Fleets those that it selects in the
	// command's config.
	Source string   `json:"source,omitempty"`
	Text   string   `json:"text,omitempty"`
	Fleets []string `json:"fleets,omitempty"`
	JobID  string   `json:"jobId,omitempty"`
	// FleetID and Keys select overrides.
	FleetID string   `json:"fleetId,omitempty"`
	Keys    []string `json:"keys,omitempty"`
}

type reply struct {
	Error   string            `json:"error,omitempty"`
	Job     Job               `json:"job,omitzero"`
	Cleared []config.Override `json:"cleared,omitempty"`
}

// The inbox itself keeps others out. Its files are readable, since a command may run as
// root and the manager as another user.
const inboxMode = 0o644

func requestFile(path string) statefile.File[request] {
	return statefile.File[request]{Path: path, Kind: "request", Version: 1, Mode: inboxMode}
}

func replyFile(base string) statefile.File[reply] {
	return statefile.File[reply]{Path: base + replySuffix, Kind: "reply", Version: 1, Mode: inboxMode}
}

func (x *Executor) serveInbox(ctx context.Context) {
	entries, err := os.ReadDir(x.dir.inbox())
	if err != nil {
		_ = os.MkdirAll(x.dir.inbox(), 0o750) // If this fails too, commands say so.
		return
	}
	for _, entry := range entries {
		path := filepath.Join(x.dir.inbox(), entry.Name())
		base, isRequest := strings.CutSuffix(path, requestSuffix)
		if !isRequest {
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > litterAge {
				_ = os.Remove(path)
			}
			continue
		}
		if ctx.Err() != nil || os.Rename(path, base+takenSuffix) != nil {
			continue
		}
		var answer reply
		req, err := requestFile(base + takenSuffix).Read()
		if err == nil {
			answer, err = x.answer(ctx, req)
		}
		if err != nil {
			answer = reply{Error: err.Error()}
		}
		if err := errors.Join(replyFile(base).Write(answer), os.Remove(base+takenSuffix)); err != nil {
			x.log.Error(err, "Could not answer a command")
		}
	}
}

func (x *Executor) answer(ctx context.Context, req request) (answer reply, err error) {
	switch id := x.live.Config().ID; {
	case req.ManagerID != id:
		err = fmt.Errorf("the manager of this stateDir is %q, not %q: use its config", id, req.ManagerID)
	case time.Now().After(req.Expires):
		err = errors.New("the request had expired when the manager read it: try again")
	case req.Action == actionSubmit:
		answer.Job, err = x.submit(req)
	case req.Action == actionCancel:
		answer.Job, err = x.cancel(req.JobID)
	case req.Action == actionResume:
		answer.Job, err = x.resume(req.JobID)
	case req.Action == actionClear:
		answer.Cleared, err = x.live.ClearOverrides(ctx, req.FleetID, req.Keys...)
		if len(answer.Cleared) > 0 {
			x.log.Info("Overrides cleared", "fleet_id", req.FleetID, "count", len(answer.Cleared))
		}
	default:
		err = fmt.Errorf("the running manager does not know the request %q: upgrade it", req.Action)
	}
	return answer, err
}

func (x *Executor) submit(req request) (Job, error) {
	p, err := Parse(req.Source, []byte(req.Text))
	if err != nil {
		return Job{}, err
	}
	outline, err := p.outline(x.live.Config())
	if err != nil {
		return Job{}, err
	}
	if ids := outline.fleetIDs(); !slices.Equal(ids, req.Fleets) {
		return Job{}, fmt.Errorf("in the running manager's config the plan selects other fleets (%s): wait for it to reload, or use its config", someOf(ids))
	}
	return x.enqueue(jobID(time.Now(), rand.Text()), TriggerCommand, p, outline)
}
