package demo

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/superplanehq/fleet-manager/bootstrap"
)

// configMark begins a config that the next demo may replace.
const configMark = "# Written by `fleet-manager demo`."

// configText returns what the configs of both demos have, ending inside "defaults".
func configText(url string, token bootstrap.Token, dir string) string {
	return fmt.Sprintf(configMark+` Edit it, and the running demo reloads it.
id: demo
superplaneUrl: %[1]s
installationAdminToken: %[2]s
runnerReleaseBaseUrl: %[1]s/releases
defaults:
  provider: local
  local:
    dir: %[3]q
  runnerVersion: %[4]s
  spec:
    operatingSystem: linux
    architecture: %[5]s
    cpuMillicores: 1000
    memoryMb: 1024
    diskGb: 10
`, url, token.Reveal(), filepath.Join(dir, "demo-runners"), firstRelease, runtime.GOARCH)
}

// checkOverwrite refuses a file that a demo did not write.
func checkOverwrite(path string) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && !bytes.Contains(text, []byte(configMark)) {
		return fmt.Errorf("%s is not a demo's, and is left as it is: choose another --dir", path)
	}
	return err
}
