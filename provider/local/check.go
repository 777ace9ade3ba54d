package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/superplanehq/fleet-manager/provider"
)

// Check implements [provider.Checker].
func (p *Provider) Check(context.Context, provider.Owner) []provider.Check {
	return []provider.Check{checkDir(p.cfg.Dir), checkShell(), p.checkPlatform()}
}

func checkDir(dir string) provider.Check {
	nearest := dir
	for !exists(nearest) {
		nearest = filepath.Dir(nearest)
	}
	const writeAndSearch = 0o3
	info, err := os.Stat(nearest)
	if err == nil && !info.IsDir() {
		err = syscall.ENOTDIR
	} else if err == nil {
		err = syscall.Access(nearest, writeAndSearch)
	}
	if err != nil {
		return provider.Check{Name: "folder", Verdict: provider.VerdictFailed,
			Detail: fmt.Sprintf("cannot write in %s: %v; set local.dir to a folder of your own", nearest, err)}
	}
	return provider.Check{Name: "folder", Verdict: provider.VerdictOK, Detail: dir + " is writable"}
}

func checkShell() provider.Check {
	if !exists(shell) {
		return provider.Check{Name: "shell", Verdict: provider.VerdictFailed,
			Detail: shell + " is missing; run the manager outside its container image, or use the docker provider"}
	}
	return provider.Check{Name: "shell", Verdict: provider.VerdictOK, Detail: shell}
}

func (p *Provider) checkPlatform() provider.Check {
	here, built := runtime.GOOS+"/"+runtime.GOARCH, "linux/"+string(p.cfg.Architecture)
	if here != built {
		return provider.Check{Name: "platform", Verdict: provider.VerdictWarning,
			Detail: fmt.Sprintf("the release is for %s and this machine is %s, so its runner may not start", built, here)}
	}
	return provider.Check{Name: "platform", Verdict: provider.VerdictOK, Detail: here}
}
