package adminapitest_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
)

const fleets = "/admin/api/installation/fleets"

func (w world) send(authorization, method, path, body string) (int, string) {
	req, err := http.NewRequestWithContext(w.t.Context(), method, "http://superplane.test"+path, strings.NewReader(body))
	w.check(err)
	req.Header.Set("Authorization", authorization)
	req.Header.Set("X-Forwarded-For", "198.51.100.1, 203.0.113.9")
	resp, err := w.HTTPClient().Do(req)
	w.check(err)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	w.check(err)
	return resp.StatusCode, string(reply)
}

func TestWireFormat(t *testing.T) {
	const stranger = "7f1c2a9e-0b53-4c6e-9d11-3a5e8b7c4d20"
	w := newWorld(t, adminapitest.Options{})
	pending, admin := w.grant(), "Bearer "+adminapitest.AdminToken.Reveal()
	grant := "Bearer " + pending.Token.Reveal()
	for _, tc := range []struct {
		authorization, method, path, body string
		status                            int
		want                              string
	}{
		{strings.ToLower(admin), "GET", fleets, "", 401, "Unauthorized\n"},
		{admin, "GET", fleets + "/linux", "", 200, `"capabilities":[]`},
		{admin, "GET", fleets + "/linux/capacity?wait_seconds=5&unknown=1", "", 200, `"pendingRunners":"1","runnableTasks":"0"`},
		{admin, "GET", fleets + "/linux/capacity?waitSeconds=-1", "", 400, `"code":3`},
		{admin, "GET", fleets + "/linux/runners?limit=-1", "", 200, `"os":"","arch":"","hostname":"","ip":"","tags":{},"createdAt"`},
		{admin, "GET", fleets + "/linux/runners?after_id=" + stranger, "", 200, `{"hasNextPage":false,"runners":[],"totalCount":"1"}`},
		{admin, "GET", fleets + "/linux/runners?states=", "", 400, "invalid runner state"},
		{admin, "GET", fleets + "/linux/nothing", "", 404, `{"code":5,"details":[],"message":"Not Found"}`},
		{admin, "DELETE", fleets + "/linux", "", 501, `"code":12`},
		{admin, "DELETE", fleets + "/linux/runners/" + stranger + "?states=probe", "", 404, "runner not found"},
		{admin, "POST", fleets + "/linux/runners/" + stranger + ":provider-deleted", "{}", 501, `"code":12`},
		{admin, "POST", fleets + "/linux/runners", `{"fleetManagerId":"a","provider":"b"}`, 400, "unknown field"},
		{admin, "POST", fleets + "/linux/runners", `{"idempotency_key":"k"}`, 200, `"runnerApiUrl":"http://superplane.test/runner/v1"`},
		{admin, "POST", fleets + "/linux/runners", `{"idempotencyKey":"k"}`, 200, `"ephemeral":false`},
		{admin, "POST", fleets, `{"fleetId":"a","runnerVersion":"dev"}`, 400, "spec is required"},
		{admin, "POST", fleets, `{"fleetId":"a","runnerVersion":"dev","spec":{"memoryMB":1}}`, 400, "unknown field"},
		{admin, "PATCH", fleets + "/linux", `{`, 400, `"code":3`},
		{grant, "POST", "/runner/v1/runner/v1/register", `{"version":"v1.2.3"}`, 404, "not found"},
		{grant, "POST", "/runner/v1/register", `{"version":"v1.2.3","extra":1}`, 400, `{"error":"unknown field`},
		{grant, "POST", "/runner/v1/register", `{"version":"v1.2.3"}`, 200, `"runner_id":"` + pending.Runner.ID},
		{grant, "POST", "/runner/v1/register", `{"version":"v1.2.3"}`, 401, `{"error":`},
		{grant, "GET", "/runner/v1/connect", "", 401, `{"error":`},
		{admin, "GET", fleets + "/linux/runners/" + pending.Runner.ID, "", 200, `"ip":"203.0.113.9"`},
	} {
		if status, body := w.send(tc.authorization, tc.method, tc.path, tc.body); status != tc.status || !strings.Contains(body, tc.want) {
			t.Errorf("%s %s %s: got %d %s, want %d with %s", tc.method, tc.path, tc.body, status, body, tc.status, tc.want)
		}
	}

	w.SetMode(adminapitest.Early, 0)
	_, body := w.send(admin, "GET", fleets+"/linux/tasks", "")
	w.want("an Early list", body, "{\"tasks\":[]}\n")
	w.SetAccess(adminapitest.AccessNoOwner)
	status, _ := w.send("", "GET", fleets, "")
	w.want("status before owner setup", status, 409)
}
