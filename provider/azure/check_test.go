package azure_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/azure"
	"github.com/superplanehq/fleet-manager/provider/internal/azuresim"
	"github.com/superplanehq/fleet-manager/provider/internal/cloudtest"
)

func TestCheck(t *testing.T) {
	type verdicts = map[string]provider.Verdict
	const (
		failed, warning, unread = provider.VerdictFailed, provider.VerdictWarning, provider.VerdictNotChecked
		size                    = "size Standard_D2ds_v4"
	)
	image := func(id string) azure.Config { return config(func(c *azure.Config) { c.ImageID = id }) }
	tag := func(name string) azure.Config {
		return config(func(c *azure.Config) { c.ResourceTags = map[string]string{name: "x"} })
	}
	for name, tc := range map[string]struct {
		config azure.Config
		spoil  func(*world)
		notOK  verdicts
	}{
		"all is well":     {config: config(zones("1", "3"), fromSnapshot)},
		"community image": {config: image(azuresim.CommunityImageID)},
		"latest image":    {config: image(strings.Replace(azuresim.SharedImageID, "1.0.0", "latest", 1))},
		"missing version": {config: image(azuresim.ImageID + "1"), notOK: verdicts{"image": failed}},
		"no id at all":    {config: image("ubuntu"), notOK: verdicts{"image": failed}},
		"missing network and snapshot": {config(fromSnapshot), func(w *world) {
			for _, id := range []string{azuresim.SubnetID, azuresim.SecurityGroupID, azuresim.IdentityID, azuresim.SnapshotID} {
				w.SetResource(id, "")
			}
		}, verdicts{"subnet": failed, "security group": failed, "identity": failed, "snapshot": warning}},
		"narrow role": {
			config(), func(w *world) { w.Forbid(azuresim.GetResource, azuresim.ListSizes, azuresim.ListStatuses) },
			verdicts{"image": unread, "subnet": unread, "security group": unread, "identity": unread, size: unread},
		},
		"no role": {config(), func(w *world) { w.Forbid(azuresim.ListVMs) }, verdicts{"credentials": failed}},
		"wrong architecture": {
			config: config(func(c *azure.Config) { c.Architecture, c.VMSize = "arm64", "Standard_D2ds_v4" }),
			notOK:  verdicts{"image": failed, size: failed},
		},
		"unfit sizes": {
			config: config(sizes("Standard_Z9", "Standard_A2_v2", "Standard_D2as_v5"), func(c *azure.Config) { c.EphemeralOSDisk = true }),
			notOK:  verdicts{"size Standard_Z9": failed, "size Standard_A2_v2": failed, "size Standard_D2as_v5": failed},
		},
		"one zone is barred": {config: config(sizes("Standard_F2s_v2"), zones("1", "2")), notOK: verdicts{"size Standard_F2s_v2": warning}},
		"no zone is open":    {config: config(sizes("Standard_F2s_v2"), zones("2", "3")), notOK: verdicts{"size Standard_F2s_v2": failed}},
		"good tag":           {config: tag("team")},
		"illegal tag":        {config: tag("a/b"), notOK: verdicts{"tags": failed}},
		"dropped tag":        {config: tag("NAME"), notOK: verdicts{"tags": warning}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, realistic, tc.config, func(t *testing.T, w *world) {
				if tc.spoil != nil {
					tc.spoil(w)
				}
				got, want := verdicts{}, verdicts{"launch": unread}
				maps.Copy(want, tc.notOK)
				for _, check := range w.p.Check(t.Context(), owner) {
					if check.Verdict != provider.VerdictOK {
						got[check.Name] = check.Verdict
					}
				}
				equal(t, "checks that are not ok", got, want)
				equal(t, "writes", w.Calls()[azuresim.PutVM]+w.Calls()[azuresim.DeleteVM]+w.Calls()[azuresim.DeleteNIC], 0)
			})
		})
	}
}

func TestQuotas(t *testing.T) {
	c := config(spot, sizes("Standard_D2ds_v4", "Standard_D4ds_v4", "standard_d2as_v5"))
	inWorld(t, azuresim.Options{PageSize: 2}, c, func(t *testing.T, w *world) {
		w.SetLimit(azuresim.RegionalCores, 100)
		w.SetLimit(azuresim.SpotCores, 10)
		w.SetLimit("standardDDSv4Family", 50)
		w.SetLimit("standardDASv5Family", 0)
		w.addRunning(3)
		quotas, err := w.p.Quotas(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "quotas", quotas, []provider.Quota{
			{ID: "cores", Name: "Total Regional Cores", Limit: 100, Used: new(6), PerMachine: 4},
			{ID: "lowPriorityCores", Name: "LowPriorityCores", Limit: 10, Used: new(0), PerMachine: 4},
			{ID: "standardDASv5Family", Name: "standardDASv5Family Cores", Limit: 0, Used: new(0), PerMachine: 2},
			{ID: "standardDDSv4Family", Name: "standardDDSv4Family Cores", Limit: 50, Used: new(6), PerMachine: 4},
		})

		_, err = w.open(config(sizes("Standard_Z9"))).Quotas(t.Context())
		wantClass(t, err, provider.ErrMisconfigured)
		w.Forbid(azuresim.ListUsages)
		_, err = w.p.Quotas(t.Context())
		wantClass(t, err, provider.ErrMisconfigured)
	})
}

func keepConsole(c *azure.Config) { c.BootDiagnostics = true }

func TestConsole(t *testing.T) {
	inWorld(t, realistic, config(), func(t *testing.T, w *world) {
		if _, err := w.p.Console(t.Context(), w.create(1)); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("without boot diagnostics, got %v", err)
		}

		w.p = w.open(config(keepConsole))
		m := w.create(2)
		log := strings.Repeat("kernel noise\n", 10_000) + "boot failed at step download\n"
		w.Change(m.ID, func(vm *azuresim.VM) { vm.Console = log })
		if text, err := w.p.Console(t.Context(), m); err != nil || text != log[len(log)-64<<10:] {
			t.Errorf("got %d bytes and %v, want the last 64 KiB", len(text), err)
		}

		for _, fault := range []cloudtest.Fault{{Drop: true}, {Hang: true}, serverError} {
			w.Inject(azuresim.GetConsole, fault)
			if _, err := w.p.Console(t.Context(), m); err == nil || strings.Contains(err.Error(), azuresim.ConsoleSignature) {
				t.Errorf("got %v, want an error without the URL's signature", err)
			}
		}
	})
}

func TestPermissionsFollowTheConfig(t *testing.T) {
	const network = "/subscriptions/hub/resourceGroups/network"
	role := func(configs ...provider.Config) (actions, scopes []any) {
		document, err := azure.Factory(azure.Options{}).Permissions("prod", configs)
		if err != nil {
			t.Fatal(err)
		}
		return field(t, string(document), "Actions").([]any), field(t, string(document), "AssignableScopes").([]any)
	}
	plain := config(func(c *azure.Config) { c.ImageID = azuresim.CommunityImageID })
	least, scopes := role(&plain)
	equal(t, "scopes", scopes, []any{azuresim.GroupID})

	all, scopes := role(&plain, new(config(fromSnapshot, keepConsole, func(c *azure.Config) {
		c.SubnetID = network + "/providers/Microsoft.Network/virtualNetworks/hub/subnets/ci"
	})))
	equal(t, "scopes", scopes, []any{azuresim.GroupID, network})
	equal(t, "further actions", slices.DeleteFunc(all, func(a any) bool { return slices.Contains(least, a) }), []any{
		"Microsoft.Compute/galleries/images/read", "Microsoft.Compute/galleries/images/versions/read",
		"Microsoft.Compute/snapshots/beginGetAccess/action", "Microsoft.Compute/snapshots/read",
		"Microsoft.Compute/virtualMachines/retrieveBootDiagnosticsData/action",
	})
}
