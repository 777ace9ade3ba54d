package adminapitest_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
)

func ExampleServer() {
	server := adminapitest.NewServer(adminapitest.Options{Mode: adminapitest.Later})
	server.AddFleet("linux", "v1.2.3")
	taskID := server.QueueTask("linux", adminapitest.TaskSpec{Duration: time.Millisecond})

	// A manager makes the record, and its machine registers with the token.
	grant, err := server.CreateRunner(context.Background(), "linux", adminapi.CreateRunnerRequest{Ephemeral: true})
	if err != nil {
		log.Fatal(err)
	}
	runner, err := server.Register(grant.Token, grant.Runner.RunnerVersion, nil)
	if err != nil {
		log.Fatal(err)
	}
	<-runner.Done()

	task, _ := server.Task(taskID)
	record, _ := server.Runner(runner.ID())
	fmt.Println(task.State, record.State, record.TerminationReason)
	// Output: succeeded terminated task_completed
}
