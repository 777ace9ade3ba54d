package releasetest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/superplanehq/fleet-manager/release/releasetest"
)

func ExampleHost() {
	host := releasetest.NewHost()
	host.Add("v1.0.0",
		releasetest.File{Name: "install.sh", Content: []byte("#!/bin/sh\n")},
		releasetest.File{Name: "runner", Content: []byte("#!/bin/sh\necho ready\n")})

	for _, path := range []string{"/v1.0.0/checksums.txt", "/runner%2Fv1.0.0/runner-linux-arm64.tar.gz", "/v2.0.0/checksums.txt"} {
		response := httptest.NewRecorder()
		host.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(response.Code, path)
	}
	// Output:
	// 200 /v1.0.0/checksums.txt
	// 200 /runner%2Fv1.0.0/runner-linux-arm64.tar.gz
	// 404 /v2.0.0/checksums.txt
}
