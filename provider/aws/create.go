package aws

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
	"github.com/superplanehq/fleet-manager/provider/internal/placement"
)

const (
	rootDevice = "/dev/sda1"
	dataDevice = "/dev/sdf"
	// snapshotRecheck is how long launches start cold without asking for a snapshot
	// that was missing. Each refused call uses up some of the account's rate limit.
	snapshotRecheck = time.Minute
)

// Create launches one instance, in the first subnet, type and market that has room.
func (p *Provider) Create(ctx context.Context, req provider.CreateRequest) (provider.Machine, error) {
	script, err := cloud.UserData(req, p.config.bootOptions(), maxUserData)
	if err != nil {
		return provider.Machine{}, err
	}
	userData := base64.StdEncoding.EncodeToString(script)
	return p.placer.Launch(ctx, req, func(ctx context.Context, a placement.Attempt) (provider.Machine, error) {
		return p.attempt(ctx, req, a, userData)
	})
}

func (p *Provider) attempt(ctx context.Context, req provider.CreateRequest, a placement.Attempt, userData string) (provider.Machine, error) {
	if missed := p.snapshotMissed.Load(); !a.Repeat && missed != nil && time.Since(*missed) < snapshotRecheck {
		*a.Cold = true
	}
	snapshot := cloud.Snapshot(p.config.Machine)
	m, err := p.run(ctx, req, a, userData)
	if snapshotMissing(err) && snapshot != "" && !*a.Cold {
		p.snapshotMissed.Store(new(time.Now()))
		*a.Cold = true
		m, err = p.run(ctx, req, a, userData)
	}
	if err != nil {
		return provider.Machine{}, launchError(err, req.Boot.Token)
	}
	req.Accept()
	if *a.Cold {
		m.Warning = fmt.Sprintf("snapshot %s was not found, so the data disk starts empty", snapshot)
	}
	return m, nil
}

// run sends one request, and fails with the SDK's own error.
func (p *Provider) run(ctx context.Context, req provider.CreateRequest, a placement.Attempt, userData string) (provider.Machine, error) {
	in := p.config.runInput(req, a.Offering, *a.Cold)
	in.UserData, in.ClientToken = &userData, new(p.config.clientToken(req.RunnerID, a.Offering, *a.Cold))
	out, err := cloud.Invoke(ctx, p.ec2.RunInstances, in, sendOnce)
	// An earlier call may have made an instance that EC2 will not return again, or
	// that took the last vCPUs or address for lack of which the repeat is refused.
	if strings.HasPrefix(codeOf(err), "Idempotent") || a.Repeat && provider.Refused(classOf(err)) {
		if found, _ := p.list(ctx, req.Owner, tagFilter(cloud.TagRunnerID, req.RunnerID)); len(found) > 0 && found[0].RunnerID == req.RunnerID {
			return found[0], nil
		}
	}
	if err != nil {
		return provider.Machine{}, err
	}
	if len(out.Instances) == 0 || out.Instances[0].InstanceId == nil {
		return provider.Machine{}, errors.New("EC2's reply names no instance")
	}
	m := p.machine(out.Instances[0])
	m.Owner, m.RunnerID, m.RunnerVersion = req.Owner, req.RunnerID, req.RunnerVersion
	m.Type, m.Spot, m.Image = a.Type, a.Spot, p.config.AMI
	return m, nil
}

func snapshotMissing(err error) bool {
	code := codeOf(err)
	return strings.HasPrefix(code, "InvalidSnapshot") && strings.HasSuffix(code, ".NotFound")
}

// clientToken differs for each request that a runner may need, since a refusal
// uses a token up. For the plain request it equals that of SuperPlane's manager.
func (c *Config) clientToken(runnerID string, o placement.Offering, cold bool) string {
	const room = 64 - len("-") - 16
	prefix := runnerID[:min(len(runnerID), room)]
	key := prefix + "\x00" + o.Zone
	if o.Spot || cold || o.Type != c.types()[0] || prefix != runnerID {
		key = fmt.Sprintf("%s\x00%s\x00%s\x00%t\x00%t", runnerID, o.Zone, o.Type, o.Spot, cold)
	}
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%s-%x", prefix, sum[:8])
}

// runInput is a launch without its user data and client token. The same arguments
// give the same request.
func (c *Config) runInput(req provider.CreateRequest, o placement.Offering, cold bool) *ec2.RunInstancesInput {
	var tags []types.Tag
	marks := cloud.Tags(req, c.Architecture, c.ResourceTags)
	for _, key := range slices.Sorted(maps.Keys(marks)) {
		tags = append(tags, types.Tag{Key: &key, Value: new(marks[key])})
	}
	in := &ec2.RunInstancesInput{
		MinCount:                          new(int32(1)),
		MaxCount:                          new(int32(1)),
		ImageId:                           &c.AMI,
		InstanceType:                      types.InstanceType(o.Type),
		SubnetId:                          &o.Zone,
		SecurityGroupIds:                  c.SecurityGroupIDs,
		BlockDeviceMappings:               c.volumes(cold),
		MetadataOptions:                   &types.InstanceMetadataOptionsRequest{HttpTokens: types.HttpTokensStateRequired},
		InstanceInitiatedShutdownBehavior: types.ShutdownBehaviorTerminate,
		// Existing roles may tag nothing else.
		TagSpecifications: []types.TagSpecification{
			{ResourceType: types.ResourceTypeInstance, Tags: tags},
			{ResourceType: types.ResourceTypeVolume, Tags: tags},
		},
	}
	if strings.TrimSpace(c.KeyName) != "" {
		in.KeyName = &c.KeyName
	}
	if strings.TrimSpace(c.IAMInstanceProfile) != "" {
		in.IamInstanceProfile = &types.IamInstanceProfileSpecification{Name: &c.IAMInstanceProfile}
	}
	if c.Machine.NestedVirtualization {
		in.CpuOptions = &types.CpuOptionsRequest{NestedVirtualization: types.NestedVirtualizationSpecificationEnabled}
	}
	if o.Spot {
		in.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{
			MarketType: types.MarketTypeSpot,
			SpotOptions: &types.SpotMarketOptions{
				SpotInstanceType:             types.SpotInstanceTypeOneTime,
				InstanceInterruptionBehavior: types.InstanceInterruptionBehaviorTerminate,
			},
		}
	}
	return in
}

func (c *Config) volumes(cold bool) []types.BlockDeviceMapping {
	gp3 := func(device string, size int) types.BlockDeviceMapping {
		return types.BlockDeviceMapping{DeviceName: &device, Ebs: &types.EbsBlockDevice{
			VolumeType: types.VolumeTypeGp3, VolumeSize: new(int32(size)), DeleteOnTermination: new(true),
		}}
	}
	root := gp3(rootDevice, c.VolumeSizeGB)
	if c.VolumeIOPS > 0 {
		root.Ebs.Iops = new(int32(c.VolumeIOPS))
	}
	if c.VolumeThroughputMBps > 0 {
		root.Ebs.Throughput = new(int32(c.VolumeThroughputMBps))
	}
	disk := c.Machine.DataDisk
	if disk == nil || disk.LocalNVMe { // EC2 attaches local NVMe disks unasked
		return []types.BlockDeviceMapping{root}
	}
	data := gp3(dataDevice, disk.SizeGB)
	if disk.Snapshot != "" && !cold {
		data.Ebs.SnapshotId = &disk.Snapshot
	}
	return []types.BlockDeviceMapping{root, data}
}
