package release

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// checkCheckout fails unless dir is in a clean Git checkout of the commit.
func checkCheckout(ctx context.Context, dir, commit string) error {
	head, err := git(ctx, dir, "rev-parse", "HEAD")
	if err != nil {
		return err
	}
	if head != commit {
		return fmt.Errorf("the checkout is at %s: check out %s and build again", head, commit)
	}
	changes, err := git(ctx, dir, "status", "--porcelain", "--untracked-files=normal")
	if err != nil {
		return err
	}
	if changes != "" {
		first, _, _ := strings.Cut(changes, "\n")
		return fmt.Errorf("the checkout is not clean (%s): commit, ignore or remove the changes and build again", first)
	}
	return nil
}

func git(ctx context.Context, dir string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		detail := strings.TrimSpace(err.Error() + " " + stderr.String())
		return "", fmt.Errorf(`a "sha:" release must be published from its Git checkout: git %s: %s`, args[0], detail)
	}
	return strings.TrimSpace(string(out)), nil
}
