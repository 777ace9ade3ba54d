package bootstrap

import (
	"encoding/csv"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Encode returns the value of RUNNER_TAGS: one CSV record of key=value fields,
// sorted by key. It refuses tags that the runner or its installer would.
func (t Tags) Encode() (string, error) {
	var fields []string
	for _, key := range slices.Sorted(maps.Keys(t)) {
		field := key + "=" + t[key]
		switch name := strings.TrimSpace(key); {
		case name == "" || strings.Contains(key, "="):
			return "", fmt.Errorf(`runner tag %q: a key must not be blank or hold "="`, key)
		case slices.Contains([]string{"os", "arch", "hostname", "ip"}, name):
			return "", fmt.Errorf("runner tag %q: the runner reports that itself, so use another key", key)
		case !isLine(field):
			return "", fmt.Errorf("runner tag %q: must be one line of text", key)
		}
		fields = append(fields, field)
	}
	var record strings.Builder
	if err := csv.NewWriter(&record).WriteAll([][]string{fields}); err != nil {
		return "", err
	}
	return strings.TrimSuffix(record.String(), "\n"), nil
}
