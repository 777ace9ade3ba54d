package deploy_test

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
)

// standInGo "builds" a script that says how it was built and how it is run.
const standInGo = `#!/bin/sh
[ "$1" = build ] || exit 0
out=/out/usr/local/bin/fleet-manager
mkdir -p "${out%/*}" /out/bin
cp /bin/busybox /out/bin/sh
cat >$out <<END
#!/bin/sh
[ "\$1" != --version ] || echo 'CGO_ENABLED=$CGO_ENABLED go $*'
: >/var/lib/fleet-manager/state && : </etc/ssl/certs/ca-certificates.crt && [ ! -w $out ] && echo "ran: \$*"
END
chmod 755 $out
`

// The real base images need a registry, so one of busybox stands in for both.
func TestDockerfile(t *testing.T) {
	busybox := tool(t, "busybox")
	if runtime.GOOS != "linux" || exec.Command("docker", "version").Run() != nil {
		missing(t, "a Docker engine on Linux")
	}
	docker := func(args ...string) string { return run(t, exec.Command("docker", args...)) }
	newName := func() string {
		name := "fleet-manager-deploy-test:" + strings.ToLower(rand.Text())
		t.Cleanup(func() { _ = exec.Command("docker", "rmi", name).Run() })
		return name
	}

	files := fstest.MapFS{
		"bin/busybox":                       {Data: []byte(read(t, busybox)), Mode: 0o755},
		"bin/go":                            {Data: []byte(standInGo), Mode: 0o755},
		"etc/ssl/certs/ca-certificates.crt": {Mode: 0o644},
	}
	for _, applet := range []string{"sh", "cat", "chmod", "cp", "mkdir"} {
		files["bin/"+applet] = files["bin/busybox"]
	}
	var root bytes.Buffer
	archive := tar.NewWriter(&root)
	must(t, archive.AddFS(files))
	must(t, archive.Close())
	base := newName()
	importing := exec.Command("docker", "import", "-", base)
	importing.Stdin = &root
	run(t, importing)

	source := t.TempDir()
	for _, path := range []string{"go.mod", "go.sum", "examples/deploy/Dockerfile", "examples/deploy/sync-then-run.sh"} {
		write(t, filepath.Join(source, path), read(t, "../../"+path))
	}
	build := func(args ...string) string {
		name := newName()
		cmd := exec.Command("docker", append([]string{
			"build", "--network=host", "--force-rm", "--file=examples/deploy/Dockerfile", "--tag", name, ".",
			"--build-arg=VERSION=v1.2.3", "--build-arg=GO_IMAGE=" + base, "--build-arg=SHELL_IMAGE=" + base,
		}, args...)...)
		cmd.Dir = source
		run(t, cmd)
		return name
	}
	start := func(args ...string) string {
		return docker(append([]string{"run", "--rm", "--network=host"}, args...)...)
	}

	build("--target=build") // named, so that it is removed
	singleHost, plain := build("--target=single-host"), build()
	equal(t, "user and entrypoint", docker("inspect", "--format={{.Config.User}} {{.Config.Entrypoint}}", plain), "65532:65532 [/usr/local/bin/fleet-manager]\n")
	equal(t, "the build", start(plain, "--version"),
		"CGO_ENABLED=0 go build -trimpath -tags grpcnotrace -ldflags -s -w -X main.version=v1.2.3 -o /out/usr/local/bin/fleet-manager ./cmd/fleet-manager\nran: --version\n")
	equal(t, "single host", start(singleHost), "ran: sync-fleets\nran: \n")
	equal(t, "single host with a command", start(singleHost, "doctor"), "ran: doctor\n")
}
