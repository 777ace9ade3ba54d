package release_test

import (
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/superplanehq/fleet-manager/release"
)

func idCases() map[string]string {
	return map[string]string{
		"v1.2.3":                  "",
		" v10.0.1-rc.1+build-7\n": "",
		commitID:                  "",
		"1.2.3":                   `did you mean "v1.2.3"`,
		"V1.2.3":                  `did you mean "v1.2.3"`,
		commitID[4:]:              `did you mean "` + commitID,
		strings.ToUpper(commitID): `did you mean "` + commitID,
		commitID[:11]:             "40 hex digits",
		"":                        "not a release id",
		"dev":                     "not a release id",
		"latest":                  "not a release id",
		"v1.2":                    "not a release id",
		"v1.2.3-":                 "not a release id",
		"v1.2.3/../v2.0.0":        "not a release id",
		"v1.2.3\nv1.2.4":          "not a release id",
	}
}

func TestParseID(t *testing.T) {
	for text, want := range idCases() {
		_, err := release.ParseID(text)
		wantError(t, err, want)
	}
}

// Whatever is accepted is one path segment that needs no escaping.
func FuzzParseID(f *testing.F) {
	for text := range idCases() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := release.ParseID(text)
		if err != nil {
			return
		}
		s := string(id)
		if s != strings.TrimSpace(text) || url.PathEscape(s) != s || path.Base(path.Clean("/"+s)) != s {
			t.Errorf("ParseID(%q) = %q", text, id)
		}
	})
}

func TestParseArchitecture(t *testing.T) {
	if arch, err := release.ParseArchitecture(" ARM64 "); arch != release.ARM64 {
		t.Errorf("got %q, %v", arch, err)
	}
	_, err := release.ParseArchitecture("x86_64")
	wantError(t, err, `use "amd64" or "arm64"`)
}

func resolveFrom(t *testing.T, checksums string) (release.Artifact, error) {
	t.Helper()
	r := resolverFor(t, "https://r.test", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(checksums)) })
	return r.Resolve(t.Context(), "v1.0.0", release.AMD64)
}

func checksumCases() map[string]string {
	good, other := strings.Repeat("ab", 32), strings.Repeat("0", 64)
	line := good + "  " + amd64Name
	return map[string]string{
		line:                                     "",
		"\ufeff" + line + "\r\n":                 "",
		strings.ToUpper(good) + " *" + amd64Name: "",
		other + "  runner.spdx.json\n\n" + line + "\n" + other + "  " + amd64Name: "",
		"# about " + amd64Name + "\n" + line:                                      "",
		line + ".sig":                                                             "not found",
		good + "  dist/" + amd64Name:                                              "not found",
		line[2:]:                                                                  "64 hex digits",
		"zz" + line[2:] + "\n" + line:                                             "64 hex digits",
	}
}

func TestChecksums(t *testing.T) {
	cases := checksumCases()
	cases[strings.Repeat("\n", 1<<20+1)] = "larger than 1 MiB"
	for text, want := range cases {
		artifact, err := resolveFrom(t, text)
		wantError(t, err, want)
		if err == nil && artifact.SHA256 != strings.Repeat("ab", 32) {
			t.Errorf("%q gave %s", text, artifact.SHA256)
		}
	}
}

// A digest is well formed, and stands right before the archive's name.
func FuzzChecksums(f *testing.F) {
	for text := range checksumCases() {
		f.Add(text)
	}
	digest := regexp.MustCompile(`^[0-9a-f]{64}$`)
	f.Fuzz(func(t *testing.T, text string) {
		artifact, err := resolveFrom(t, text)
		if err != nil {
			return
		}
		words := strings.ToLower(strings.Join(strings.Fields(strings.ReplaceAll(text, "*", "")), " "))
		if !digest.MatchString(artifact.SHA256) || !strings.Contains(words, artifact.SHA256+" "+amd64Name) {
			t.Errorf("%q gave %q", text, artifact.SHA256)
		}
	})
}
