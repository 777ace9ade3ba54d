package gcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
	"github.com/superplanehq/fleet-manager/release"
)

// Links may be whole URLs, and may leave out the project.
var (
	imageLink      = regexp.MustCompile(`(?:projects/([^/]+)/)?global/images/(family/)?([^/]+)$`)
	subnetworkLink = regexp.MustCompile(`(?:projects/([^/]+)/)?regions/([^/]+)/subnetworks/([^/]+)$`)
	snapshotLink   = regexp.MustCompile(`(?:projects/([^/]+)/)?global/snapshots/([^/]+)$`)
)

// Check implements [provider.Checker], with reads only.
func (p *Provider) Check(ctx context.Context, owner provider.Owner) []provider.Check {
	machines, err := p.List(ctx, owner)
	// The manager cannot work without listing, so here "forbidden" is a failure.
	access := cloud.Checked("credentials", fmt.Sprintf("listed %d machines in project %s", len(machines), p.config.ProjectID), err, false)
	if err != nil {
		return []provider.Check{access, cloud.Result("settings", provider.VerdictNotChecked, "the project must answer a listing first")}
	}
	checks := []provider.Check{access, p.checkImage(ctx), p.checkSubnetwork(ctx)}
	for _, zone := range p.config.Zones {
		checks = append(checks, p.checkZone(ctx, zone))
	}
	for _, machineType := range p.config.types() {
		checks = append(checks, p.checkMachineType(ctx, machineType))
	}
	if p.config.snapshot() != "" {
		checks = append(checks, p.checkSnapshot(ctx))
	}
	return append(checks, cloud.Result("launch", provider.VerdictNotChecked,
		"Compute Engine has no dry run; only a launch proves the permissions, the service account and Cloud NAT"))
}

func (p *Provider) checkImage(ctx context.Context) provider.Check {
	const name = "image"
	link := imageLink.FindStringSubmatch(p.config.Image)
	if link == nil {
		return cloud.Result(name, provider.VerdictNotChecked, "write gcp.image as projects/PROJECT/global/images/NAME to have it checked")
	}
	var image *computepb.Image
	var err error
	if project := cmp.Or(link[1], p.config.ProjectID); link[2] != "" {
		image, err = cloud.Invoke(ctx, p.api.images.GetFromFamily, &computepb.GetFromFamilyImageRequest{Project: project, Family: link[3]})
	} else {
		image, err = cloud.Invoke(ctx, p.api.images.Get, &computepb.GetImageRequest{Project: project, Image: link[3]})
	}
	uefi := func(f *computepb.GuestOsFeature) bool { return f.GetType() == "UEFI_COMPATIBLE" }
	switch {
	case err != nil:
		return unread(name, "gcp.image", err)
	case image.GetStatus() != "READY":
		return cloud.Result(name, provider.VerdictFailed, "%s is %s; wait until it is ready, or change gcp.image", image.GetName(), image.GetStatus())
	case p.otherArchitecture(image.GetArchitecture()):
		return cloud.Result(name, provider.VerdictFailed, "%s is for %s; change gcp.image or gcp.architecture", image.GetName(), image.GetArchitecture())
	case image.GetDiskSizeGb() > int64(p.config.DiskSizeGB):
		return cloud.Result(name, provider.VerdictFailed, "%s needs %d GB; raise gcp.diskSizeGb", image.GetName(), image.GetDiskSizeGb())
	case !slices.ContainsFunc(image.GetGuestOsFeatures(), uefi):
		return cloud.Result(name, provider.VerdictFailed, "%s cannot boot a Shielded VM; build it with the guest OS feature UEFI_COMPATIBLE", image.GetName())
	}
	return cloud.Result(name, provider.VerdictOK, "%s", image.GetName())
}

func (p *Provider) checkSubnetwork(ctx context.Context) provider.Check {
	const name = "subnetwork"
	link := subnetworkLink.FindStringSubmatch(p.config.Subnetwork)
	if link == nil {
		return cloud.Result(name, provider.VerdictNotChecked, "write gcp.subnetwork as projects/PROJECT/regions/REGION/subnetworks/NAME to have it checked")
	}
	for _, zone := range p.config.Zones {
		if regionOf(zone) != link[2] {
			return cloud.Result(name, provider.VerdictFailed, "%s is in %s and zone %s is not; change gcp.zones or gcp.subnetwork", link[3], link[2], zone)
		}
	}
	subnetwork, err := cloud.Invoke(ctx, p.api.subnetworks.Get, &computepb.GetSubnetworkRequest{
		Project: cmp.Or(link[1], p.config.ProjectID), Region: link[2], Subnetwork: link[3],
	})
	if err != nil {
		return unread(name, "gcp.subnetwork", err)
	}
	return cloud.Result(name, provider.VerdictOK, "%s, %s", subnetwork.GetName(), subnetwork.GetIpCidrRange())
}

func (p *Provider) checkZone(ctx context.Context, zone string) provider.Check {
	name := "zone " + zone
	z, err := cloud.Invoke(ctx, p.api.zones.Get, &computepb.GetZoneRequest{Project: p.config.ProjectID, Zone: zone})
	switch {
	case err != nil:
		return unread(name, "gcp.zones", err)
	case z.GetStatus() != "UP":
		return cloud.Result(name, provider.VerdictWarning, "its status is %q; remove it from gcp.zones if that lasts", z.GetStatus())
	}
	return cloud.Result(name, provider.VerdictOK, "up")
}

func (p *Provider) checkMachineType(ctx context.Context, machineType string) provider.Check {
	name := "machine type " + machineType
	var lacking []string
	for _, zone := range p.config.Zones {
		switch t, err := p.machineType(ctx, zone, machineType); {
		case failureOf(err).notFound():
			lacking = append(lacking, zone)
		case err != nil:
			return unread(name, "gcp.zones", err)
		case p.otherArchitecture(t.GetArchitecture()):
			return cloud.Result(name, provider.VerdictFailed, "it is %s; choose a type for %s", t.GetArchitecture(), p.config.Architecture)
		}
	}
	switch len(lacking) {
	case 0:
		return cloud.Result(name, provider.VerdictOK, "offered in every zone")
	case len(p.config.Zones):
		return cloud.Result(name, provider.VerdictFailed, "no zone in gcp.zones offers it; check its name, or choose other zones")
	}
	return cloud.Result(name, provider.VerdictWarning, "not offered in %s; launches use the other zones", strings.Join(lacking, ", "))
}

func (p *Provider) checkSnapshot(ctx context.Context) provider.Check {
	const name = "snapshot"
	link := snapshotLink.FindStringSubmatch(p.config.snapshot())
	if link == nil {
		return cloud.Result(name, provider.VerdictNotChecked, "write dataDisk.snapshot as projects/PROJECT/global/snapshots/NAME to have it checked")
	}
	snapshot, err := cloud.Invoke(ctx, p.api.snapshots.Get, &computepb.GetSnapshotRequest{Project: cmp.Or(link[1], p.config.ProjectID), Snapshot: link[2]})
	switch {
	case failureOf(err).notFound(), err == nil && snapshot.GetStatus() != "READY":
		return cloud.Result(name, provider.VerdictWarning, "%s is missing or not ready, so data disks start empty; check dataDisk.snapshot", link[2])
	case err != nil:
		return unread(name, "dataDisk.snapshot", err)
	case snapshot.GetDiskSizeGb() > int64(p.config.Machine.DataDisk.SizeGB):
		return cloud.Result(name, provider.VerdictFailed, "%s needs %d GB; raise dataDisk.sizeGb", link[2], snapshot.GetDiskSizeGb())
	}
	return cloud.Result(name, provider.VerdictOK, "%s", link[2])
}

// otherArchitecture is false where Google does not say.
func (p *Provider) otherArchitecture(reported string) bool {
	if p.config.Architecture == release.ARM64 {
		return reported == "X86_64"
	}
	return reported == "ARM64"
}

// unread is the result of a read that failed. Key is the setting to correct.
func unread(name, key string, err error) provider.Check {
	forbidden := failureOf(err).forbidden()
	if !forbidden && errors.Is(classOf(err), provider.ErrMisconfigured) {
		return cloud.Checked(name, "", explain("check "+key, err), false)
	}
	return cloud.Checked(name, "", explainAs(nil, "", err), forbidden)
}
