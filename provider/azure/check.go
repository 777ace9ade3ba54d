package azure

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
	"github.com/superplanehq/fleet-manager/release"
)

// The API versions with which Check reads what a VM builds on.
const (
	galleryAPI  = "2024-03-03"
	imageAPI    = "2024-07-01"
	networkAPI  = "2024-05-01"
	identityAPI = "2023-01-31"
)

// Check implements [provider.Checker]. Azure has no dry run of a create, so the
// right to launch is not among the things checked.
func (p *Provider) Check(ctx context.Context, owner provider.Owner) []provider.Check {
	c := &p.config
	machines, err := p.List(ctx, owner)
	// The manager cannot work without the listing, so a forbidden one is a failure.
	checks := []provider.Check{cloud.Checked("credentials", fmt.Sprintf("listed resource group %s: %d machines", c.ResourceGroup, len(machines)), err, false)}
	checks = append(checks,
		p.checkImage(ctx),
		p.checkResource(ctx, "subnet", "azure.subnetId", c.SubnetID, networkAPI),
		p.checkResource(ctx, "security group", "azure.networkSecurityGroupId", c.NetworkSecurityGroupID, networkAPI),
		p.checkResource(ctx, "identity", "azure.identityId", c.IdentityID, identityAPI),
	)
	if id := cloud.Snapshot(c.Machine); id != "" {
		check := p.checkResource(ctx, "snapshot", "dataDisk.snapshot", id, snapshotAPI)
		if check.Verdict == provider.VerdictFailed {
			check.Verdict, check.Detail = provider.VerdictWarning, check.Detail+"; until then data disks start empty"
		}
		checks = append(checks, check)
	}
	catalog, err := p.readSizes(ctx)
	for _, name := range c.sizes() {
		if err != nil {
			checks = append(checks, unread("size "+name, err))
		} else {
			checks = append(checks, p.checkSize(name, catalog))
		}
	}
	if len(c.ResourceTags) > 0 {
		checks = append(checks, c.checkTags())
	}
	return append(checks, provider.Check{
		Name: "launch", Verdict: provider.VerdictNotChecked, Detail: "Azure has no dry run of a create; only a real launch tests it",
	})
}

// unread reports a thing that could not be read, which says nothing about it.
func unread(name string, err error) provider.Check {
	return cloud.Result(name, provider.VerdictNotChecked, "%v", brief(err))
}

func (p *Provider) checkResource(ctx context.Context, name, key, id, apiVersion string) provider.Check {
	if !strings.HasPrefix(strings.ToLower(id), "/subscriptions/") {
		return cloud.Result(name, provider.VerdictFailed, "%q is not a resource id; set %s to one that starts with /subscriptions/", id, key)
	}
	switch _, err := p.group.read(ctx, id, apiVersion); {
	case err == nil:
		return provider.Check{Name: name, Verdict: provider.VerdictOK, Detail: id}
	case absent(err):
		return cloud.Result(name, provider.VerdictFailed, "%s does not exist; create it, or correct %s", id, key)
	default:
		return unread(name, err)
	}
}

func (p *Provider) checkImage(ctx context.Context) provider.Check {
	c := &p.config
	id := c.ImageID
	if imageReference(id).ID == nil {
		id = "/subscriptions/" + c.SubscriptionID + "/providers/Microsoft.Compute/locations/" + c.region() + "/" + strings.TrimPrefix(id, "/")
	}
	lower := strings.ToLower(id)
	if !strings.Contains(lower, "galleries/") {
		return p.checkResource(ctx, "image", "azure.imageId", id, imageAPI)
	}
	// The architecture is in the image's definition. "latest" is no version to read.
	definition, version, _ := strings.Cut(lower, "/versions/")
	if version == "latest" {
		id = definition
	}
	check := p.checkResource(ctx, "image", "azure.imageId", id, galleryAPI)
	if check.Verdict != provider.VerdictOK {
		return check
	}
	if found, err := p.group.read(ctx, definition, galleryAPI); err == nil && !c.runsOn(found.Properties.Architecture) {
		return cloud.Result("image", provider.VerdictFailed, "%s is for %s, but azure.architecture is %s; change one of them", c.ImageID, found.Properties.Architecture, c.Architecture)
	}
	check.Detail = c.ImageID
	return check
}

// runsOn reports whether Azure's name of an architecture, if it gave one, is the fleet's.
func (c *Config) runsOn(architecture string) bool {
	return architecture == "" || strings.EqualFold(architecture, "arm64") == (c.Architecture == release.ARM64)
}

func (p *Provider) checkSize(sizeName string, catalog map[string]size) provider.Check {
	c, name := &p.config, "size "+sizeName
	s, listed := catalog[strings.ToLower(sizeName)]
	zones, offered := s.availability()
	missing := slices.DeleteFunc(slices.Clone(c.Zones), func(zone string) bool { return slices.Contains(zones, zone) })
	switch {
	case !listed || !offered:
		return cloud.Result(name, provider.VerdictFailed, "%s", p.notOffered(sizeName))
	case !c.runsOn(s.capability("CpuArchitectureType")):
		return cloud.Result(name, provider.VerdictFailed, "the size is not %s; choose another, or correct azure.architecture", c.Architecture)
	case c.SecurityType == SecurityTrustedLaunch && s.capability("TrustedLaunchDisabled") == "true":
		return cloud.Result(name, provider.VerdictFailed, "the size lacks Trusted Launch; choose another, or set azure.securityType to Standard")
	case c.EphemeralOSDisk && s.capability("EphemeralOSDiskSupported") == "false":
		return cloud.Result(name, provider.VerdictFailed, "the size has no local disk; choose another, or remove azure.ephemeralOSDisk")
	case len(missing) > 0:
		check := cloud.Result(name, provider.VerdictFailed, "the subscription cannot use the size in zones %q; choose azure.zones from %q", missing, zones)
		if len(missing) < len(c.Zones) {
			check.Verdict = provider.VerdictWarning
		}
		return check
	default:
		return cloud.Result(name, provider.VerdictOK, "%s vCPUs, offered in zones %q", s.capability("vCPUs"), zones)
	}
}

// checkTags applies Azure's own rules. A config that breaks them still loads, as it
// does in SuperPlane's own manager.
func (c *Config) checkTags() provider.Check {
	tags, dropped := c.usableTags()
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		if strings.ContainsAny(name, `<>%&\?/`) || utf8.RuneCountInString(name) > 512 || utf8.RuneCountInString(tags[name]) > 256 {
			return cloud.Result("tags", provider.VerdictFailed, `Azure refuses the tag %q; a name has at most 512 characters and none of <>%%&\?/, and a value at most 256`, name)
		}
	}
	if len(dropped) > 0 {
		return cloud.Result("tags", provider.VerdictWarning,
			"%q are left out, since they differ from other tags only in letter case; rename them", dropped)
	}
	return cloud.Result("tags", provider.VerdictOK, "%d tags", len(tags))
}
