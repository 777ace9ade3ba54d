package adminapi_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/bootstrap"
)

const secret = "marker-admin-secret"

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func clientOver(t *testing.T, transport roundTripper) *adminapi.Client {
	t.Helper()
	return ok(adminapi.NewClient(adminapi.Options{BaseURL: baseURL, Token: secret, HTTPClient: &http.Client{Transport: transport}}))(t)
}

func respond(status int, body io.Reader) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(body)}
}

func answering(t *testing.T, status int, body string) *adminapi.Client {
	t.Helper()
	return clientOver(t, func(*http.Request) (*http.Response, error) { return respond(status, strings.NewReader(body)), nil })
}

func wantNoInformation(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil {
		t.Errorf("%s succeeded", what)
		return
	}
	for _, sentinel := range []error{
		adminapi.ErrRunnerNotFound, adminapi.ErrFleetNotFound, adminapi.ErrFleetDisabled, adminapi.ErrUnauthorized,
		adminapi.ErrStateConflict, adminapi.ErrAlreadyExists, adminapi.ErrInvalid, errors.ErrUnsupported,
	} {
		if errors.Is(err, sentinel) {
			t.Errorf("%s: %v is taken for %q", what, err, sentinel)
		}
	}
	if text := err.Error(); strings.Contains(text, secret[:10]) || len(text) > 500 || strings.ContainsAny(text, "\n\x1b") {
		t.Errorf("%s: the error is not fit for a log: %q", what, text)
	}
}

func TestUnrecognisedRepliesAreNoInformation(t *testing.T) {
	for name, reply := range map[string]struct {
		status int
		body   string
	}{
		"login page":           {200, "<html>Sign in</html>"},
		"empty object":         {200, "{}"},
		"null":                 {200, "null"},
		"nothing":              {200, ""},
		"no content":           {204, ""},
		"empty records":        {200, `{"fleet":{},"runner":{},"fleets":[{}],"runners":[{}],"tasks":[null],"hasNextPage":false}`},
		"null lists":           {200, `{"fleets":null,"runners":null,"tasks":null,"hasNextPage":false}`},
		"cut-off JSON":         {200, `{"runners":[],"hasNextPa`},
		"token as a time":      {200, `{"runner":{"createdAt":"` + secret + `"},"runnableTasks":"` + secret + `"}`},
		"a proxy's 404":        {404, "<h1>runner not found</h1>"},
		"plain-text not found": {404, "runner not found"},
		"404 with no code":     {404, `{"message":"runner not found"}`},
		"not found as a 500":   {500, `{"code":5,"message":"runner not found"}`},
		"a proxy's 400":        {400, "unknown field, invalid state"},
		"a proxy's 409":        {409, "conflict"},
		"rate limit":           {429, "slow down"},
		"echoed request":       {502, "\x1b[2Jbad\ngateway " + strings.Repeat("x ", 133) + "Bearer " + secret + strings.Repeat(" y", 1000)},
		"echoed in JSON":       {500, `{"code":13,"message":"\u006d` + secret[1:] + `"}`},
	} {
		t.Run(name, func(t *testing.T) {
			client := answering(t, reply.status, reply.body)
			for call, err := range everyCall(t.Context(), client) {
				wantNoInformation(t, call, err)
			}
			wantNoInformation(t, "the probe", errOf(client.SupportsConditionalDelete(t.Context(), fleetID)))
		})
	}
}

func TestBrokenTransportsAreNoInformation(t *testing.T) {
	whole := `{"runner":{"id":"` + strangerID + `","state":"terminated"}}`
	for name, transport := range map[string]roundTripper{
		"echoing": func(r *http.Request) (*http.Response, error) { return nil, fmt.Errorf("malformed reply %q", r.Header) },
		"broken off": func(*http.Request) (*http.Response, error) {
			return respond(200, io.MultiReader(strings.NewReader(whole), iotest.ErrReader(io.ErrUnexpectedEOF))), nil
		},
		"oversized": func(*http.Request) (*http.Response, error) {
			return respond(200, strings.NewReader(whole+strings.Repeat(" ", 1<<20))), nil
		},
	} {
		wantNoInformation(t, name, errOf(clientOver(t, transport).GetRunner(t.Context(), fleetID, strangerID)))
	}
}

func TestReplyAboutSomethingElseIsRefused(t *testing.T) {
	for _, runner := range []string{
		`{"id":"c2d9e6b1-58a4-4f07-8e3b-91f0a6d2c755","state":"terminated"}`,
		`{"id":"` + strangerID + `","fleetId":"other","state":"terminated"}`,
		`{"id":"` + strangerID + `"}`,
	} {
		client := answering(t, 200, `{"runner":`+runner+`}`)
		wantNoInformation(t, runner, errOf(client.GetRunner(t.Context(), fleetID, strangerID)))
		wantNoInformation(t, runner, errOf(client.DeleteRunner(t.Context(), fleetID, strangerID)))
	}
	for _, fleet := range []string{`{"id":"other","enabled":true,"runnerVersion":"v1"}`, `{"id":"linux","runnerVersion":"v1"}`} {
		wantNoInformation(t, fleet, errOf(answering(t, 200, `{"fleet":`+fleet+`}`).GetFleet(t.Context(), fleetID)))
	}
}

func TestMissingCountIsNotZero(t *testing.T) {
	const whole = `{"runnableTasks":"3","pendingRunners":1,"idleRunners":"0","busyRunners":"2","terminatedRunners":"418","generation":"g","new":true}`
	equal(t, "capacity", ok(answering(t, 200, whole).GetCapacity(t.Context(), fleetID, adminapi.CapacityQuery{}))(t),
		adminapi.Capacity{RunnableTasks: 3, PendingRunners: 1, BusyRunners: 2, TerminatedRunners: 418, Generation: "g"})
	for _, edit := range [][2]string{
		{"runnableTasks", "x"}, {"pendingRunners", "x"}, {"idleRunners", "x"}, {"busyRunners", "x"}, {"terminatedRunners", "x"}, {"generation", "x"},
		{`"3"`, `null`}, {`"3"`, `""`}, {`"3"`, `"-3"`}, {`"3"`, `"99999999999999999999"`},
	} {
		body := strings.Replace(whole, edit[0], edit[1], 1)
		wantNoInformation(t, body, errOf(answering(t, 200, body).GetCapacity(t.Context(), fleetID, adminapi.CapacityQuery{})))
	}
}

func TestCreateSpeaksTheWireFormat(t *testing.T) {
	var sent string
	client := clientOver(t, func(r *http.Request) (*http.Response, error) {
		sent = fmt.Sprint(r.Method, " ", r.URL, " ", r.Header.Get("Authorization"), " ", string(ok(io.ReadAll(r.Body))(t)))
		return respond(200, strings.NewReader(`{"runner":{"id":"`+strangerID+`","state":"pending","runnerVersion":"dev","ephemeral":true},
			"registrationToken":"grant","registrationExpiresAt":"2026-10-03T10:10:00.250Z","runnerApiUrl":"https://sp.example.com/runner/v1//"}`)), nil
	})
	equal(t, "grant", ok(client.CreateRunner(t.Context(), fleetID, request("k")))(t), adminapi.Grant{
		Runner: adminapi.Runner{ID: strangerID, State: adminapi.RunnerPending, RunnerVersion: "dev", Ephemeral: true},
		Token:  bootstrap.Token("grant"), ExpiresAt: time.Date(2026, 10, 3, 10, 10, 0, 250e6, time.UTC), RunnerAPIURL: "https://sp.example.com",
	})
	equal(t, "request", sent, "POST "+baseURL+"/admin/api/installation/fleets/linux/runners Bearer "+secret+
		` {"idempotencyKey":"k","ephemeral":true,"fleetManagerId":"prod","provider":"aws"}`)
}

func TestPagingThatNeverEndsIsIncomplete(t *testing.T) {
	for name, page := range map[string]func(n int) string{
		"ignored cursor": func(int) string { return `{"runners":[{"id":"a","state":"idle"}],"hasNextPage":true}` },
		"cycle": func(n int) string {
			return fmt.Sprintf(`{"runners":[{"id":"%d","state":"idle"}],"hasNextPage":true}`, n%3)
		},
		"endless": func(n int) string {
			return fmt.Sprintf(`{"runners":[{"id":"%d","state":"idle"}],"hasNextPage":true}`, n)
		},
		"empty page":   func(int) string { return `{"runners":[],"hasNextPage":true}` },
		"only a total": func(int) string { return `{"runners":[],"totalCount":"7"}` },
		"forgets how to page": func(n int) string {
			return []string{`{"runners":[]}`, `{"runners":[{"id":"a","state":"idle"}],"hasNextPage":true}`}[n%2]
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := 0
			client := clientOver(t, func(*http.Request) (*http.Response, error) {
				n++
				return respond(200, strings.NewReader(page(n))), nil
			})
			wantErr(t, errOf(collect(client.ListRunners(t.Context(), fleetID))), adminapi.ErrIncompleteList)
		})
	}
}

func TestRedirectsKeepTheMethodAndTheToken(t *testing.T) {
	var strays atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer elsewhere.Close()
	for _, tc := range []struct {
		status   int
		to       string
		followed bool
	}{
		{http.StatusPermanentRedirect, "/moved", true},
		{http.StatusFound, "/moved", false},
		{http.StatusTemporaryRedirect, "/loop", false},
		{http.StatusTemporaryRedirect, elsewhere.URL + "/?code=" + secret, false},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved" {
				fmt.Fprintf(w, `{"runner":{"id":%q,"state":"terminated"}}`, strangerID)
			} else {
				http.Redirect(w, r, tc.to, tc.status)
			}
		}))
		client := ok(adminapi.NewClient(adminapi.Options{BaseURL: server.URL, Token: secret}))(t)
		if _, err := client.DeleteRunner(t.Context(), fleetID, strangerID); tc.followed {
			wantErr(t, err, nil)
		} else {
			wantNoInformation(t, tc.to, err)
		}
		client.CloseIdleConnections()
		server.Close()
	}
	equal(t, "requests to another origin", strays.Load(), 0)
}

func TestIDsCannotSelectAnotherRoute(t *testing.T) {
	client := clientOver(t, func(r *http.Request) (*http.Response, error) { return nil, fmt.Errorf("sent %s", r.URL) })
	for _, id := range []string{"", " ", ".", ".."} {
		wantErr(t, errOf(client.GetFleet(t.Context(), id)), adminapi.ErrInvalid)
		wantErr(t, errOf(client.DeleteRunner(t.Context(), fleetID, id)), adminapi.ErrInvalid)
	}
}
