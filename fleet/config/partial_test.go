package config_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/fleet/config"
)

func TestOptionalTokenIsMissedOnlyWhenItIsUsed(t *testing.T) {
	text := strings.Replace(head, "installationAdminToken: marker-token\n", "", 1) + oneFleet
	c, err := config.Parse([]byte(text), config.Options{Providers: factories(nil), TokenOptional: true})
	must(t, err)
	if _, err := c.AdminToken(); !errors.Is(err, adminapi.ErrUnauthorized) || !strings.Contains(err.Error(), "INSTALLATION_ADMIN_TOKEN") {
		t.Errorf("got %v", err)
	}
}

func TestRefusedConfigStillTellsWhereItsManagerIs(t *testing.T) {
	partial := func(text string) *config.Config {
		_, err := parse(text)
		refusal, _ := errors.AsType[*config.Error](err)
		return refusal.Partial()
	}
	c := partial(withFleet("warmCapcity: 1") + "status: {listen: ':9090'}\nstateDir: /state")
	if c.ID != "m" || c.Status.Listen != ":9090" || c.StateDir != "/state" || c.Fleets != nil {
		t.Errorf("got %+v", c)
	}
	if c := partial("id: ["); c != nil {
		t.Errorf("got %+v", c)
	}
}
