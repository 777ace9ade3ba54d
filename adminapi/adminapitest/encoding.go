package adminapitest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/bootstrap"
)

const largestBody = 64 << 10

// fields maps the camelCase names that a message may have to their destinations.
type fields map[string]any

// decode reads an object as the real server's gateway does: a name may be in
// camelCase or snake_case, and an unknown one is refused.
func (known fields) decode(data []byte) error {
	var values map[string]json.RawMessage
	if err := json.Unmarshal(data, &values); err != nil {
		return err
	}
	for name, into := range known {
		for _, spelling := range []string{name, snakeCase(name)} {
			if raw, ok := values[spelling]; ok {
				if err := json.Unmarshal(raw, into); err != nil {
					return err
				}
				delete(values, spelling)
			}
		}
	}
	if len(values) > 0 {
		return fmt.Errorf("unknown field %q", slices.Sorted(maps.Keys(values))[0])
	}
	return nil
}

func snakeCase(name string) string {
	var b strings.Builder
	for _, c := range name {
		if unicode.IsUpper(c) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(c))
	}
	return b.String()
}

func decodeBody(r *http.Request, known fields) error {
	data, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, largestBody))
	if err == nil && len(data) > 0 {
		err = known.decode(data)
	}
	if err != nil {
		return invalid(err.Error())
	}
	return nil
}

// specField is a fleet's spec in a request, or nil where it was left out.
type specField struct{ value *adminapi.FleetSpec }

func (f *specField) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	v := &adminapi.FleetSpec{}
	f.value = v
	return fields{
		"operatingSystem": &v.OperatingSystem, "architecture": &v.Architecture, "cpuMillicores": &v.CPUMillicores,
		"memoryMb": &v.MemoryMB, "diskGb": &v.DiskGB, "capabilities": &v.Capabilities,
	}.decode(data)
}

func query(r *http.Request, name string) string {
	values := r.URL.Query()
	return cmp.Or(values.Get(name), values.Get(snakeCase(name)))
}

func queryInt(r *http.Request, name string) (int, error) {
	n, err := strconv.ParseInt(cmp.Or(query(r, name), "0"), 10, 32)
	if err != nil {
		return 0, invalid(name + " is not a number")
	}
	return int(n), nil
}

func queryStates[S ~string](r *http.Request) []S {
	var states []S
	for _, value := range r.URL.Query()["states"] {
		states = append(states, S(value))
	}
	return states
}

func bearer(r *http.Request) bootstrap.Token {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return bootstrap.Token(token)
	}
	return ""
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only when the caller has gone.
}

// asFailure takes any other error, such as a hook's, for a proxy's.
func asFailure(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	return &failure{status: http.StatusBadGateway, message: err.Error()}
}

func writeAdminFailure(w http.ResponseWriter, err error) {
	if f := asFailure(err); f.code == 0 {
		http.Error(w, f.message, f.status)
	} else {
		writeJSON(w, f.status, object{"code": f.code, "message": f.message, "details": []string{}})
	}
}
