package cost_test

import (
	"bytes"
	"encoding/csv"
	"testing"

	"github.com/superplanehq/fleet-manager/fleet/cost"
)

func TestFleetIDsStayTextInCSV(t *testing.T) {
	for id, want := range map[string]string{
		"linux-large": "linux-large",
		"a,\"b\"\nc":  "a,\"b\"\nc",
		"=SUM(A1:A9)": "'=SUM(A1:A9)",
		"\t+1":        "'\t+1",
		"-2":          "'-2",
		"@fleet":      "'@fleet",
		"'quoted":     "''quoted",
	} {
		var out bytes.Buffer
		if err := (cost.Report{Fleets: []cost.Usage{{FleetID: id}}}).WriteCSV(&out); err != nil {
			t.Fatal(err)
		}
		if lines, err := csv.NewReader(&out).ReadAll(); err != nil || len(lines) != 2 || lines[1][0] != want {
			t.Errorf("%q is read back as %q, %v; want %q", id, lines, err, want)
		}
	}
}
