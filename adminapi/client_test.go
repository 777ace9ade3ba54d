package adminapi_test

import (
	"context"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/bootstrap"
)

func TestNewClientNamesEachMistake(t *testing.T) {
	for want, opts := range map[string]adminapi.Options{
		"must be like":  {BaseURL: "admin:" + secret + "@superplane.test", Token: secret},
		"no query":      {BaseURL: baseURL + "?token=" + secret, Token: secret},
		"is empty":      {BaseURL: baseURL, Token: " "},
		"several lines": {BaseURL: baseURL, Token: secret + "\nmore"},
		"negative":      {BaseURL: baseURL, Token: secret, Timeout: -1},
	} {
		if _, err := adminapi.NewClient(opts); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("error = %v, want %q and no secret", err, want)
		}
	}
}

func TestTokenFileIsReadForEveryRequest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	server := adminapitest.NewServer(adminapitest.Options{})
	client := ok(adminapi.NewClient(adminapi.Options{BaseURL: baseURL, TokenFunc: adminapi.TokenFile(path), HTTPClient: server.HTTPClient()}))(t)
	err := errOf(client.ListFleets(t.Context()))
	wantErr(t, err, adminapi.ErrUnauthorized)
	wantErr(t, err, fs.ErrNotExist)

	for _, tc := range []struct {
		content string
		token   bootstrap.Token
		want    error
	}{
		{"one\n", "one", nil},
		{"one\n", "rotated", adminapi.ErrUnauthorized},
		{"\ufeff two\r\n", "two", nil},
		{"\xff\xfes\x00i\x00x\x00\r\x00\n\x00", "six", nil},
		{"\n", "", adminapi.ErrUnauthorized},
		{"a\nb", "a", adminapi.ErrUnauthorized},
	} {
		wantErr(t, os.WriteFile(path, []byte(tc.content), 0o600), nil)
		server.SetToken(tc.token)
		wantErr(t, errOf(client.ListFleets(t.Context())), tc.want)
	}
}

func TestTimeoutIsOnTopOfTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, server := connect(t, adminapitest.Options{})
		httpClient := server.HTTPClient()
		httpClient.Timeout = 2 * time.Second
		client := ok(adminapi.NewClient(adminapi.Options{BaseURL: baseURL, Token: adminapitest.AdminToken, HTTPClient: httpClient}))(t)
		q := adminapi.CapacityQuery{Wait: 20 * time.Second}
		q.Generation = ok(client.GetCapacity(t.Context(), fleetID, q))(t).Generation
		ok(client.GetCapacity(t.Context(), fleetID, q))(t)

		server.SetHooks(adminapitest.Hooks{After: func(ctx context.Context, _ adminapitest.Call) error {
			<-ctx.Done()
			return nil
		}})
		began := time.Now()
		wantErr(t, errOf(client.GetCapacity(t.Context(), fleetID, q)), context.DeadlineExceeded)
		equal(t, "time", time.Since(began), 22*time.Second)
	})
}

func TestParallelCallsReuseTheirConnectionsUnderAPathPrefix(t *testing.T) {
	const calls = 100
	superplane := adminapitest.NewServer(adminapitest.Options{})
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.StripPrefix("/superplane", superplane.Handler()))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	client := ok(adminapi.NewClient(adminapi.Options{BaseURL: server.URL + "/superplane/", Token: adminapitest.AdminToken}))(t)
	defer client.CloseIdleConnections()

	for range 3 {
		var arrived, round sync.WaitGroup
		arrived.Add(calls)
		superplane.SetHooks(adminapitest.Hooks{Before: func(context.Context, adminapitest.Call) error {
			arrived.Done()
			arrived.Wait()
			return nil
		}})
		for range calls {
			round.Go(func() { wantErr(t, errOf(client.ListFleets(t.Context())), nil) })
		}
		round.Wait()
	}
	if n := connections.Load(); n >= 2*calls {
		t.Errorf("three rounds of %d calls opened %d connections", calls, n)
	}
}
