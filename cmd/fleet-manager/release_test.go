package main_test

import (
	"net/http/httptest"
	"os"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/superplanehq/fleet-manager/release"
	"github.com/superplanehq/fleet-manager/release/releasetest"
)

// withAWS gives the user static credentials for a stand-in at url.
func (u user) withAWS(url string) user {
	return u.with("AWS_CONFIG_FILE="+os.DevNull, "AWS_ENDPOINT_URL="+url, "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=fake", "AWS_SECRET_ACCESS_KEY=fake")
}

func TestPublishedReleaseVerifiesAndIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	buckets := s3mem.New()
	must(t, buckets.CreateBucket("releases"))
	s3 := httptest.NewServer(gofakes3.New(buckets).Server())
	defer s3.Close()
	u, host := newUser(t).withAWS(s3.URL), releasetest.NewHost()
	host.Add("v1.2.3")
	for _, f := range host.Files("v1.2.3") {
		u.write(f.Name, string(f.Content))
	}

	publish := []string{"release", "publish", "v1.2.3", "s3://releases", "--dir", ".", "--json"}
	if files := decode[[]release.Published](t, u.ok(publish...)); len(files) != 3 || files[2].Key != "runner/v1.2.3/checksums.txt" {
		t.Errorf("published %+v", files)
	}
	wantMatch(t, u.fails(1, publish...), "already published")
	wantMatch(t, u.ok("release", "verify", "v1.2.3", "--base-url", s3.URL+"/releases/runner", "--json"), `"url": ".*amd64`, `"url": ".*arm64`)
}

func TestTamperedReleaseFailsToVerify(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	in.releases.Replace("v1.0.0", releasetest.File{Name: "runner-linux-arm64.tar.gz", Content: []byte("other")})
	verify := in.start("release", "verify", "v1.0.0").exits(1)
	wantMatch(t, verify.stdout.String(), `\AVERIFIED.*\n.*amd64.*\n\z`)
	wantMatch(t, verify.stderr.String(), "arm64.*checksum mismatch|checksum mismatch.*arm64")
}
