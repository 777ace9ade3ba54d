package adminapitest

import "time"

const (
	largestMessage = 2 << 20
	helloLimit     = 15 * time.Second
	socketSilence  = time.Minute
)

// identity is the reply to a registration.
type identity struct {
	RunnerID    string `json:"runner_id"`
	FleetID     string `json:"fleet_id"`
	AccessToken string `json:"access_token"`
	Ephemeral   bool   `json:"ephemeral"`
}

// message is anything that crosses a runner's WebSocket, either way.
type message struct {
	Type          string       `json:"type"`
	RequestID     string       `json:"request_id,omitempty"`
	RunnerID      string       `json:"runner_id,omitempty"`
	FleetID       string       `json:"fleet_id,omitempty"`
	Version       string       `json:"version,omitempty"`
	CurrentTaskID string       `json:"current_task_id,omitempty"`
	Task          *taskPayload `json:"task,omitempty"`
	TaskID        string       `json:"task_id,omitempty"`
	ExitCode      *int         `json:"exit_code,omitempty"`
	Error         string       `json:"error,omitempty"`
	Canceled      bool         `json:"canceled,omitempty"`
	Reason        string       `json:"reason,omitempty"`
	Code          string       `json:"code,omitempty"`
	Message       string       `json:"message,omitempty"`
}

type taskPayload struct {
	ID            string   `json:"id"`
	ExecutionMode string   `json:"execution_mode"`
	Commands      []string `json:"commands,omitempty"`
	// Wait is this package's own addition.
	Wait time.Duration `json:"wait_ns,omitempty"`
}
