package ec2sim

import (
	"net/url"
	"strings"
)

// The catalog reads each thing's properties from its name. An image with "arm" is
// for arm64, and one with "xvda" has that root device. A subnet's zone is named
// after it; one with "full" has no free address. No zone with "small" offers an
// xlarge type. Snapshots hold 50 GB.

func zoneOf(subnet string) string { return "zone-" + strings.TrimPrefix(subnet, "subnet-") }

func vCPUs(instanceType string) int {
	return choose(strings.HasSuffix(instanceType, ".xlarge"), 4, 2)
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func notFound(kind string, ids ...string) fault {
	for _, id := range ids {
		if strings.Contains(id, "missing") {
			return clientError(kind+".NotFound", "The id '%s' does not exist", id)
		}
	}
	return nil
}

func catalog(action string, form url.Values) (markup, fault) {
	each := func(set, parameter, kind string, fields func(id string) markup) (markup, fault) {
		ids := list(form, parameter+".%d")
		var items []markup
		for _, id := range ids {
			items = append(items, node("item", fields(id)))
		}
		return node(set, items...), notFound(kind, ids...)
	}
	switch action {
	case "DescribeImages":
		return each("imagesSet", "ImageId", "InvalidAMIID", func(id string) markup {
			return join(leaf("imageId", id), leaf("imageState", "available"),
				leaf("architecture", choose(strings.Contains(id, "arm"), "arm64", "x86_64")),
				leaf("rootDeviceName", choose(strings.Contains(id, "xvda"), "/dev/xvda", "/dev/sda1")))
		})
	case "DescribeSubnets":
		return each("subnetSet", "SubnetId", "InvalidSubnetID", func(id string) markup {
			return join(leaf("subnetId", id), leaf("vpcId", "vpc-1"), leaf("availabilityZone", zoneOf(id)),
				leaf("availableIpAddressCount", choose(strings.Contains(id, "full"), 0, 250)))
		})
	case "DescribeSecurityGroups":
		return each("securityGroupInfo", "GroupId", "InvalidGroup", func(id string) markup { return leaf("groupId", id) })
	case "DescribeSnapshots":
		return each("snapshotSet", "SnapshotId", "InvalidSnapshot", func(id string) markup { return leaf("snapshotId", id) + leaf("volumeSize", 50) })
	case "DescribeInstanceTypes":
		return each("instanceTypeSet", "InstanceType", "InvalidInstanceType", instanceType)
	case "DescribeInstanceTypeOfferings":
		return offerings(filters(form)), nil
	default:
		return "", clientError("InvalidAction", "The simulator has no %s", action)
	}
}

// instanceType follows EC2's naming: after the generation, g is Graviton and d a
// local disk.
func instanceType(name string) markup {
	series, _, _ := strings.Cut(name, ".")
	traits := series[strings.LastIndexAny(series, "0123456789")+1:]
	return join(leaf("instanceType", name), node("vCpuInfo", leaf("defaultVCpus", vCPUs(name))),
		node("processorInfo", node("supportedArchitectures", leaf("item", choose(strings.Contains(traits, "g"), "arm64", "x86_64")))),
		choose(strings.Contains(traits, "d"), node("instanceStorageInfo", leaf("nvmeSupport", "required")), ""))
}

func offerings(wanted map[string][]string) markup {
	var items []markup
	for _, name := range wanted["instance-type"] {
		for _, zone := range wanted["location"] {
			if !strings.Contains(zone, "small") || vCPUs(name) == 2 {
				items = append(items, node("item", leaf("instanceType", name), leaf("location", zone)))
			}
		}
	}
	return node("instanceTypeOfferingSet", items...)
}
