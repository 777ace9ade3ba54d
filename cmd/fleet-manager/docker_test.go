package main_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
)

// words runs a script with the given arguments, and returns the words that it prints.
func words(t *testing.T, script string, args ...string) []string {
	t.Helper()
	var stderr output
	shell := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	shell.Stderr = &stderr
	out, err := shell.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, &stderr)
	}
	return strings.Fields(string(out))
}

func TestTwentyTasksRunInContainersAcrossAKill(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" || exec.Command("docker", "version").Run() != nil {
		const need = "needs a Docker engine on Linux, whose host network reaches loopback"
		if os.Getenv("CI") == "true" {
			t.Fatal(need)
		}
		t.Skip(need)
	}
	const tasks = 20
	in, id := newInstallation(t), "kill-"+strings.ToLower(rand.Text()[:10])
	// The image has a volume, so that each container gets an anonymous one.
	words(t, `GOFLAGS= CGO_ENABLED=0 go build -o "$1/runner" ../../adminapi/adminapitest/cmd/runner
		tar -C "$1" -c runner | docker import -c 'ENTRYPOINT ["/runner"]' -c 'VOLUME /scratch' - "$2"`, t.TempDir(), id)
	const containers = `docker ps -aq --filter "label=superplane.fleet-manager-id=$1"`
	t.Cleanup(func() { words(t, containers+` | xargs -r docker rm -fv; docker rmi "$1"`, id) })

	// Other tests share the engine, so each container's volume is noted while it exists.
	volumes := map[string]bool{}
	noteVolumes := func() {
		for _, name := range words(t, `docker ps -a --no-trunc --format '{{.Mounts}}' --filter "label=superplane.fleet-manager-id=$1"`, id) {
			volumes[name] = true
		}
	}
	succeeded := func(n int) func() bool {
		return func() bool {
			noteVolumes()
			return in.server.CountTasks("ci", adminapi.TaskSucceeded) >= n
		}
	}

	in.write("config.yaml", fmt.Sprintf(`id: %s
superplaneUrl: %s
installationAdminToken: %s
fleets:
  - id: ci
    provider: docker
    runnerVersion: dev
    maxCapacity: 8
    idleTimeout: 1s
    docker: {image: %[1]s, architecture: %[4]s, network: host}
`, id, in.url, adminToken, runtime.GOARCH))
	u := in.with("HOME="+os.Getenv("HOME"), "DOCKER_HOST="+os.Getenv("DOCKER_HOST"))
	u.ok("sync-fleets")
	in.server.QueueTasks("ci", tasks, adminapitest.TaskSpec{Duration: time.Second})

	manager := u.start()
	eventually(t, "the first tasks", succeeded(3))
	manager.signal(syscall.SIGKILL).exits(-1)
	if done := in.server.CountTasks("ci", adminapi.TaskSucceeded); done == tasks || len(words(t, containers, id)) == 0 {
		t.Fatalf("the kill came too late, after %d tasks", done)
	}
	manager = u.start()
	eventually(t, "all tasks", succeeded(tasks))
	eventually(t, "no container", func() bool { return len(words(t, containers, id)) == 0 })
	manager.signal(syscall.SIGTERM).exits(0)

	if len(volumes) < tasks/2 {
		t.Errorf("only %d volumes were seen", len(volumes))
	}
	for _, name := range words(t, "docker volume ls -q") {
		if volumes[name] {
			t.Errorf("volume %s is left", name)
		}
	}
}
