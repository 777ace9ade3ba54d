package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/superplanehq/fleet-manager/adminapi"
)

var errStopped = errors.New("the manager has stopped")

// requests are the calls of Prove and ReplaceIdle that wait for the loop.
type requests struct {
	proofs       []*proofRequest
	replacements []*replaceRequest
}

type proofRequest struct {
	asked moment
	done  chan proofResult
}

type proofResult struct {
	proof Proof
	err   error
}

type replaceRequest struct {
	asked moment
	// runners is set once a fresh list has said which are idle.
	runners []*runner
	marked  bool
	done    chan error
}

// ask leaves a request for the loop, which need not be running yet.
func (k *keeper) ask(add func(asked moment)) error {
	if k.opts.DryRun {
		return errors.New("a dry run launches nothing")
	}
	k.change(func() {
		add(k.stamp())
		k.want(rowWatch, runnersWatch)
	})
	return nil
}

func (k *keeper) prove(ctx context.Context) (Proof, error) {
	req := &proofRequest{done: make(chan proofResult, 1)}
	if err := k.ask(func(asked moment) {
		req.asked = asked
		k.requests.proofs = append(k.requests.proofs, req)
		if k.watches[prepareWatch].err != nil {
			k.restart(prepareWatch)
		}
	}); err != nil {
		return Proof{}, err
	}
	select {
	case result := <-req.done:
		return result.proof, result.err
	case <-ctx.Done():
		k.change(func() {
			k.requests.proofs = slices.DeleteFunc(k.requests.proofs, func(other *proofRequest) bool { return other == req })
		})
		return Proof{}, ctx.Err()
	}
}

// canariesDue counts the proofs for which the fleet's row has been read afresh.
func (k *keeper) canariesDue() int {
	n := 0
	for _, req := range k.requests.proofs {
		if k.view.rowRead.after(req.asked) {
			n++
		}
	}
	return n
}

// nextProof hands the oldest proof over to a launch.
func (k *keeper) nextProof() *proofRequest {
	req := k.requests.proofs[0]
	k.requests.proofs = k.requests.proofs[1:]
	return req
}

// prove answers whoever waits for this launch, if anyone does.
func (l *launch) prove(p Proof, err error) {
	if l == nil || l.proof == nil {
		return
	}
	p.RunnerVersion, p.Image = l.build.version, l.build.image
	if l.runner != nil {
		p.RunnerID, p.RunnerVersion = l.runner.id, l.runner.version
	}
	l.proof.done <- proofResult{p, err}
	l.proof = nil
}

func (k *keeper) replaceIdle(ctx context.Context) error {
	req := &replaceRequest{done: make(chan error, 1)}
	if err := k.ask(func(asked moment) {
		req.asked = asked
		k.requests.replacements = append(k.requests.replacements, req)
	}); err != nil {
		return err
	}
	select {
	case err := <-req.done:
		return err
	case <-ctx.Done():
		k.change(func() {
			req.unmark()
			k.requests.replacements = slices.DeleteFunc(k.requests.replacements, func(other *replaceRequest) bool { return other == req })
		})
		return ctx.Err()
	}
}

func (req *replaceRequest) unmark() {
	for _, r := range req.runners {
		r.stale = false
	}
}

func (k *keeper) answerReplacements() {
	v := &k.view
	idle := func(r *runner) bool { return r.state == adminapi.RunnerIdle && !r.absent && r.ours() }
	k.requests.replacements = slices.DeleteFunc(k.requests.replacements, func(req *replaceRequest) bool {
		if !v.rowRead.after(req.asked) || !v.runnersRead.after(req.asked) || !v.machinesRead.happened() {
			return false
		}
		if !req.marked {
			req.marked, req.runners = true, slices.Clone(v.runners)
			k.nudge()
		}
		req.runners = slices.DeleteFunc(req.runners, func(r *runner) bool { return !idle(r) })
		for _, r := range req.runners {
			r.stale = true
		}
		if len(req.runners) == 0 {
			req.done <- nil
		}
		return len(req.runners) == 0
	})
}

// refuseRequests fails the requests that a fleet which cannot launch would leave waiting.
func (k *keeper) refuseRequests() {
	q := &k.requests
	if len(q.proofs)+len(q.replacements) == 0 {
		return
	}
	fresh := !slices.ContainsFunc(q.proofs, func(req *proofRequest) bool { return !k.view.rowRead.after(req.asked) }) &&
		!slices.ContainsFunc(q.replacements, func(req *replaceRequest) bool { return !k.view.rowRead.after(req.asked) })
	if err := k.obstacle(); err != nil && fresh {
		q.failAll(err)
	}
}

// failProofs fails the proofs that wait for a build that cannot be prepared.
func (k *keeper) failProofs(err error) {
	for range k.canariesDue() {
		k.nextProof().done <- proofResult{err: fmt.Errorf("%w: %w", ErrCanaryFailed, err)}
	}
}

func (q *requests) failAll(err error) {
	for _, req := range q.proofs {
		req.done <- proofResult{err: err}
	}
	for _, req := range q.replacements {
		req.unmark()
		req.done <- err
	}
	*q = requests{}
}
