// Package fulldisk lets a test fill the disk without privileges. It lowers the
// process's limit on file size, so a file can still be made, and its write breaks off
// after a few bytes, as on a full disk. The error is EFBIG rather than ENOSPC.
package fulldisk

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

const alone = "fulldisk-child"

// Run runs a top-level test's body in a process of its own, since the limit would
// reach every other test's files too.
func Run(t *testing.T, body func()) {
	t.Helper()
	if flag.Arg(0) == alone {
		body()
		return
	}
	out, err := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$", alone).CombinedOutput()
	if err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name())) {
		t.Fatalf("%v\n%s", err, out)
	}
}

// Fill makes every write to a file fail until free is called. It is for the body of Run.
func Fill(t *testing.T) (free func()) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	var was syscall.Rlimit
	check(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &was))
	free = func() { check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &was)) }
	t.Cleanup(free)
	check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 16, Max: was.Max}))
	return free
}
