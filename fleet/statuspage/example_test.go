package statuspage_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/statuspage"
)

// The page can be part of another server. Call its Run beside the manager's to
// fill the charts.
func Example() {
	manager, err := fleet.NewManager(fleet.Options{ManagerID: "prod", Server: adminapitest.NewServer(adminapitest.Options{})})
	if err != nil {
		log.Fatal(err)
	}
	page, err := statuspage.New(manager, statuspage.Options{Token: "secret"})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/fleets/", http.StripPrefix("/fleets", page))

	for _, route := range []string{"/fleets/healthz", "/fleets/status"} {
		reply := httptest.NewRecorder()
		mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, route, nil))
		fmt.Print(reply.Code, " ", reply.Body)
	}
	// Output:
	// 503 the manager is not running
	// 401 Send the status token as a bearer token or, in a browser, as the password with any user name.
}
