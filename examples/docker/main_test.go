package main_test

import (
	"bytes"
	"crypto/rand"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
)

// sh runs a script whose arguments are $1 and so on.
func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func TestTasksRunInRealContainers(t *testing.T) {
	if err := exec.Command("docker", "version").Run(); err != nil || runtime.GOOS != "linux" {
		if os.Getenv("CI") == "true" {
			t.Fatalf("CI needs a Docker engine on Linux: %v", err)
		}
		t.Skip("needs a Docker engine on Linux, whose host network reaches the test's server")
	}
	dir, name := t.TempDir(), "example-"+strings.ToLower(rand.Text()[:10])
	sh(t, `go build -o "$1/example" .
		CGO_ENABLED=0 go build -o "$1/runner" ../../adminapi/adminapitest/cmd/runner
		tar -C "$1" -c runner | docker import --change 'ENTRYPOINT ["/runner"]' - "$2"`, dir, name)
	const containers = `docker ps -aq --filter "label=superplane.fleet-manager-id=$1"`
	t.Cleanup(func() { sh(t, containers+` | xargs -r docker rm -fv; docker rmi "$1"`, name) })

	const tasks = 6
	server := adminapitest.NewServer(adminapitest.Options{})
	server.AddFleet(name, "dev")
	server.EditFleet(name, adminapi.FleetUpdate{Spec: &adminapi.FleetSpec{OperatingSystem: "linux", Architecture: runtime.GOARCH}})
	server.QueueTasks(name, tasks, adminapitest.TaskSpec{Duration: 100 * time.Millisecond})
	web := httptest.NewServer(server.Handler())
	defer web.Close()

	var output bytes.Buffer
	example := exec.Command(filepath.Join(dir, "example"), "-url", web.URL, "-id", name, "-fleet", name, "-image", name, "-network", "host")
	example.Env = append(os.Environ(), "INSTALLATION_ADMIN_TOKEN="+adminapitest.AdminToken.Reveal())
	example.Stdout, example.Stderr = &output, &output
	if err := example.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = example.Process.Kill() }()
	done := func() bool {
		return server.CountTasks(name, adminapi.TaskSucceeded) == tasks && sh(t, containers, name) == ""
	}
	for deadline := time.Now().Add(3 * time.Minute); !done() && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	_ = example.Process.Signal(os.Interrupt)
	if err := example.Wait(); err != nil || !done() || strings.Count(output.String(), "launched (task_queued)") < tasks {
		t.Errorf("exit: %v; counts: %+v; output:\n%s", err, server.Counts(name), &output)
	}
}
