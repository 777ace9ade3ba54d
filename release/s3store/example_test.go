package s3store_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/superplanehq/fleet-manager/release"
	"github.com/superplanehq/fleet-manager/release/releasetest"
	"github.com/superplanehq/fleet-manager/release/s3store"
)

func Example() {
	// Stand-ins for S3, and for the directory that a build leaves.
	s3 := httptest.NewServer(gofakes3.New(s3mem.New(), gofakes3.WithAutoBucket(true)).Server())
	defer s3.Close()
	dir, err := os.MkdirTemp("", "release")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	built := releasetest.NewHost()
	built.Add("v1.2.3")
	for _, file := range built.Files("v1.2.3") {
		_ = os.WriteFile(filepath.Join(dir, file.Name), file.Content, 0o644)
	}

	ctx := context.Background()
	store, err := s3store.New(ctx, "s3://releases", s3store.Options{
		Credentials: credentials.NewStaticCredentialsProvider("id", "secret", ""),
		Endpoint:    s3.URL,
	})
	if err != nil {
		log.Fatal(err)
	}
	files, err := release.Publish(ctx, store, release.PublishOptions{Version: "v1.2.3", Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	for _, file := range files {
		fmt.Println(file.Key)
	}
	// Output:
	// runner/v1.2.3/runner-linux-amd64.tar.gz
	// runner/v1.2.3/runner-linux-arm64.tar.gz
	// runner/v1.2.3/checksums.txt
}
