package config_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/superplanehq/fleet-manager/fleet/config"
)

func TestReferenceLacksNoKey(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	must(t, err)
	text, err := config.Schema(nil)
	must(t, err)
	var root jsonschema.Schema
	must(t, json.Unmarshal(text, &root))

	// The page gives a key's path from the top level, a fleet or a list's item.
	var check func(s *jsonschema.Schema, prefix string)
	check = func(s *jsonschema.Schema, prefix string) {
		for key, property := range s.Properties {
			if len(property.Properties) == 0 && !strings.Contains(string(page), "`"+prefix+key+"`") {
				t.Errorf("docs/configuration.md lacks %s%s", prefix, key)
			}
			check(property, prefix+key+".")
			if property.Items != nil {
				check(property.Items, "")
			}
		}
	}
	check(&root, "")
	check(root.Defs["fleet"], "")
}
