package release

import (
	"fmt"
	"regexp"
	"strings"
)

// ID names a release: "v" and a semantic version, or "sha:" and a Git commit.
type ID string

var idPattern = regexp.MustCompile(`^(sha:[0-9a-f]{40}|v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?)$`)

// ParseID checks a release id. It ignores surrounding space.
func ParseID(s string) (ID, error) {
	s = strings.TrimSpace(s)
	if idPattern.MatchString(s) {
		return ID(s), nil
	}
	lower := strings.ToLower(s)
	for _, meant := range []string{"v" + s, "sha:" + lower, lower} {
		if idPattern.MatchString(meant) {
			return "", fmt.Errorf("%q is not a release id: did you mean %q?", s, meant)
		}
	}
	return "", fmt.Errorf(`%q is not a release id: use a version such as "v1.2.3", or "sha:" and the 40 hex digits of a commit`, s)
}

// ParseArchitecture reads "amd64" or "arm64", in any letter case.
func ParseArchitecture(s string) (Architecture, error) {
	switch arch := Architecture(strings.ToLower(strings.TrimSpace(s))); arch {
	case AMD64, ARM64:
		return arch, nil
	}
	return "", fmt.Errorf("%q is not a runner architecture: use %q or %q", s, AMD64, ARM64)
}

// architectures lists what every release is built for, in publishing order.
func architectures() []Architecture { return []Architecture{AMD64, ARM64} }

func archiveName(arch Architecture) string { return "runner-linux-" + string(arch) + ".tar.gz" }
