package docker_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/docker"
	"github.com/superplanehq/fleet-manager/provider/providertest"
	"github.com/superplanehq/fleet-manager/release"
)

// These tests use the real engine, and the docker command as a second opinion.

func cli(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.Command("docker", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("docker %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

// busyboxLayer returns a file system that holds a static busybox.
func busyboxLayer(t *testing.T) []byte {
	t.Helper()
	busybox, err := os.ReadFile("/bin/busybox")
	if err = errors.Join(err, exec.Command("docker", "version").Run()); err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("CI needs a Docker engine and busybox-static: %v", err)
	} else if err != nil {
		t.Skipf("needs a Docker engine and busybox-static: %v", err)
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	err = archive.WriteHeader(&tar.Header{Name: "busybox", Mode: 0o755, Size: int64(len(busybox))})
	_, writeErr := archive.Write(busybox)
	if err := errors.Join(err, writeErr, archive.Close()); err != nil {
		t.Fatal(err)
	}
	return layer.Bytes()
}

func unique() string { return "fm-test-" + strings.ToLower(rand.Text()[:10]) }

// removeAfter removes the image and its containers when the test ends.
func removeAfter(t *testing.T, image string) {
	t.Cleanup(func() {
		for _, id := range strings.Fields(cli(t, "ps", "-aq", "--filter", "ancestor="+image)) {
			cli(t, "rm", "-fv", id)
		}
		cli(t, "rmi", image)
	})
}

// realConfig imports an image whose runner is the script.
func realConfig(t *testing.T, script string) docker.Config {
	t.Helper()
	image := unique() + ":1"
	load := exec.Command("docker", "import", "--change", "LABEL test="+image, "-", image)
	load.Stdin = bytes.NewReader(busyboxLayer(t))
	if out, err := load.CombinedOutput(); err != nil {
		t.Fatalf("docker import: %v\n%s", err, out)
	}
	removeAfter(t, image)
	return docker.Config{
		Image: image, Architecture: release.Architecture(runtime.GOARCH), Network: "host",
		Entrypoint: []string{"/busybox", "sh", "-c", script, "runner"},
	}
}

func realOptions() docker.Options { return docker.Options{Getenv: os.Getenv} }

func realRequest() provider.CreateRequest {
	req := request(unique())
	req.Owner.FleetID = unique()
	return req
}

func TestConformanceOnRealEngine(t *testing.T) {
	cfg := realConfig(t, "exec /busybox sleep 300")
	providertest.Run(t, func(t *testing.T) providertest.Harness {
		return providertest.Harness{
			Provider: mustOpen(t, cfg, realOptions()),
			PowerOff: func(m provider.Machine) { cli(t, "kill", m.ID) },
		}
	})
}

func TestContainerIsWatchedReadAndRemovedWithItsAnonymousVolume(t *testing.T) {
	cfg := realConfig(t, `echo "$RUNNER_TAGS $*" >&2; while [ ! -e /stop ]; do /busybox sleep 0.1; done; exit 3`)
	named := unique()
	cfg.Volumes, cfg.Init = []string{"/scratch", named + ":/cache"}, true
	p, req := mustOpen(t, cfg, realOptions()), realRequest()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	watched := make(chan error, 1)
	go func() { watched <- p.Watch(ctx, req.Owner, cancel) }()

	m, err := p.Create(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	volumes := strings.Fields(cli(t, "inspect", "-f", "{{range .Mounts}}{{.Name}} {{end}}", "superplane-runner-"+req.RunnerID))
	cli(t, "exec", "--detach", m.ID, "/busybox", "touch", "/stop")
	if err := <-watched; !errors.Is(err, context.Canceled) {
		t.Errorf("Watch: %v", err)
	}
	cli(t, "wait", m.ID)
	if listed, err := p.List(t.Context(), req.Owner); err != nil || len(listed) != 1 || listed[0].Detail != "Exited (3)" {
		t.Errorf("listed %+v, %v", listed, err)
	}
	if text, err := p.Console(t.Context(), m); text != "fleet_manager_id=prod --url http://127.0.0.1:1 --registration-token [redacted]\n" {
		t.Errorf("console %q, %v", text, err)
	}

	if err := p.Delete(t.Context(), m); err != nil {
		t.Fatal(err)
	}
	cli(t, "volume", "rm", named) // fails unless it was kept
	if left := cli(t, "volume", "ls", "-q"); len(volumes) != 2 || slices.ContainsFunc(volumes, func(v string) bool { return strings.Contains(left, v) }) {
		t.Errorf("of the volumes %v, one is among %s", volumes, left)
	}
}

func TestContainersOfTheExistingManagerAreAdopted(t *testing.T) {
	cfg, req := realConfig(t, "exit 0"), realRequest()
	plant := func(runnerID, network string, labels ...string) {
		args := []string{"create", "--network", network, "-l", "superplane.managed-runner=true", "-l", "superplane.fleet-id=" + req.Owner.FleetID, "-l", "superplane.runner-id=" + runnerID}
		for _, label := range labels {
			args = append(args, "-l", label)
		}
		cli(t, append(args, cfg.Image, "/busybox", "true")...)
	}
	plant("labelled", "none", "superplane.fleet-manager-id=prod")
	plant("unlabelled", "host")
	plant("elsewhere", "none")
	plant("foreign", "host", "superplane.fleet-manager-id=prod-2")
	plant("", "host", "superplane.fleet-manager-id=prod")

	everyFleet, err := mustOpen(t, cfg, realOptions()).List(t.Context(), provider.Owner{ManagerID: unique()})
	if err != nil || len(everyFleet) > 0 {
		t.Errorf("an owner with no fleet adopted %+v, %v", everyFleet, err)
	}
	for network, want := range map[string]string{"host": "[labelled unlabelled]", "": "[labelled]"} {
		cfg.Network = network
		p := mustOpen(t, cfg, realOptions())
		listed, err := p.List(t.Context(), req.Owner)
		var got []string
		for _, m := range listed {
			got = append(got, m.RunnerID)
		}
		if slices.Sort(got); err != nil || fmt.Sprint(got) != want {
			t.Errorf("on network %q, listed %v, %v; want %s", network, got, err, want)
		}
		if checks := p.Check(t.Context(), req.Owner); checks[len(checks)-1].Verdict != provider.VerdictWarning {
			t.Errorf("no warning of the containers that are left alone: %+v", checks)
		}
	}
}

func TestMistakesAreFoundByCheckAndLeaveNoContainer(t *testing.T) {
	good := realConfig(t, "exit 0")
	for want, spoil := range map[string]func(*docker.Config){
		"network": func(c *docker.Config) { c.Network = unique() },
		"image":   func(c *docker.Config) { c.Entrypoint = nil },
		"cpus":    func(c *docker.Config) { c.CPUs = 10000 },
		"":        func(c *docker.Config) { c.Entrypoint = []string{"/absent"} },
	} {
		cfg, req := good, realRequest()
		spoil(&cfg)
		p := mustOpen(t, cfg, realOptions())
		var failed string
		for _, check := range p.Check(t.Context(), req.Owner) {
			if check.Verdict != provider.VerdictOK {
				failed += check.Name
			}
		}
		_, err := p.Create(t.Context(), req)
		wantClass(t, err, provider.ErrMisconfigured)
		if left := cli(t, "ps", "-aq", "--filter", "name="+req.RunnerID); failed != want || left != "" {
			t.Errorf("check %q failed, want %q; containers left: %q", failed, want, left)
		}
	}
}

func TestRealEnginePullsFromAPrivateRegistry(t *testing.T) {
	layer := busyboxLayer(t)
	digest := func(blob []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(blob)) }
	config := fmt.Appendf(nil, `{"architecture":%q,"os":"linux","config":{"Entrypoint":["/busybox","true"],"Labels":{"test":%q}},"rootfs":{"type":"layers","diff_ids":[%q]}}`,
		runtime.GOARCH, unique(), digest(layer))
	const kind = "application/vnd.docker.distribution.manifest.v2+json"
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"config":{"mediaType":"application/vnd.docker.container.image.v1+json","size":%d,"digest":%q},`+
		`"layers":[{"mediaType":"application/vnd.docker.image.rootfs.diff.tar","size":%d,"digest":%q}]}`, kind, len(config), digest(config), len(layer), digest(layer))
	blobs := map[string][]byte{"1": manifest, digest(manifest): manifest, digest(config): config, digest(layer): layer}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "p:w" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", kind)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(blobs[path.Base(r.URL.Path)]))
	}))
	defer registry.Close()

	address := registry.Listener.Addr().String()
	getenv := environment(t, nil, "DOCKER_HOST="+cli(t, "context", "inspect", "-f", "{{.Endpoints.docker.Host}}"))
	cfg := docker.Config{Image: address + "/runner:1", Network: "host"}
	p := mustOpen(t, cfg, docker.Options{Getenv: getenv})
	wantClass(t, p.Prepare(t.Context()), provider.ErrMisconfigured)

	write(t, getenv("HOME"), files{".docker/config.json": `{"auths": {"` + address + `": {"auth": "bWU6cDp3"}}}`})
	m, err := p.Create(t.Context(), realRequest())
	if err != nil {
		t.Fatal(err)
	}
	removeAfter(t, cfg.Image)
	if status := cli(t, "wait", m.ID); status != "0" {
		t.Errorf("the container exited with %s", status)
	}
}
