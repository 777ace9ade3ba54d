package adminapi

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const longestWait = 30 * time.Second

// count is an int64 of the API, which arrives as a string.
type count int

func (n *count) UnmarshalJSON(data []byte) error {
	value, err := strconv.Atoi(strings.Trim(string(data), `"`))
	if err != nil || value < 0 {
		return fmt.Errorf("%s is not a count", data)
	}
	*n = count(value)
	return nil
}

type capacityReply struct {
	Tasks      *count `json:"runnableTasks"`
	Pending    *count `json:"pendingRunners"`
	Idle       *count `json:"idleRunners"`
	Busy       *count `json:"busyRunners"`
	Terminated *count `json:"terminatedRunners"`
	Generation string `json:"generation"`
}

func (r *capacityReply) check() error {
	switch {
	case r.Tasks == nil || r.Pending == nil || r.Idle == nil || r.Busy == nil || r.Terminated == nil:
		return missing("full set of counts")
	case r.Generation == "":
		return missing("generation")
	default:
		return nil
	}
}

// GetCapacity counts a fleet's tasks and runners, waiting for a change if q says
// so. ServerTime is rounded down to the second.
func (c *Client) GetCapacity(ctx context.Context, fleetID string, q CapacityQuery) (Capacity, error) {
	if q.Wait < 0 {
		return Capacity{}, fmt.Errorf("%w: the wait %s is negative", ErrInvalid, q.Wait)
	}
	req := request{method: http.MethodGet, path: []string{fleetID, "capacity"}}
	if q.Generation != "" {
		req.wait = min(q.Wait, longestWait)
		req.query = url.Values{"generation": {q.Generation}, "waitSeconds": {strconv.Itoa(int(req.wait / time.Second))}}
	}
	var out capacityReply
	header, err := c.do(ctx, req, &out)
	if err != nil {
		return Capacity{}, err
	}
	serverTime, _ := http.ParseTime(header.Get("Date")) // Zero stands for unknown.
	return Capacity{
		RunnableTasks: int(*out.Tasks), PendingRunners: int(*out.Pending), IdleRunners: int(*out.Idle),
		BusyRunners: int(*out.Busy), TerminatedRunners: int(*out.Terminated),
		Generation: out.Generation, ServerTime: serverTime,
	}, nil
}
