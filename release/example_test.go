package release_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"strings"

	"github.com/superplanehq/fleet-manager/release"
	"github.com/superplanehq/fleet-manager/release/releasetest"
)

func ExampleResolver_Resolve() {
	host := releasetest.NewHost()
	host.Add("v1.2.3")
	server := httptest.NewServer(host)
	defer server.Close()

	resolver, err := release.NewResolver(release.Options{BaseURL: server.URL + "/runner%2F{version}"})
	if err != nil {
		log.Fatal(err)
	}
	artifact, err := resolver.Resolve(context.Background(), "v1.2.3", release.ARM64)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.TrimPrefix(artifact.URL, server.URL))
	// Output: /runner%2Fv1.2.3/runner-linux-arm64.tar.gz
}
