package aws_test

import (
	"bufio"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/aws"
)

// startMoto returns the URL of a moto server that ends with the test.
func startMoto(t *testing.T) string {
	if _, err := exec.LookPath("moto_server"); err != nil || testing.Short() {
		t.Skip("NOT CHECKED against an independent EC2: this needs moto_server on the PATH, and no -short")
	}
	cmd := exec.CommandContext(t.Context(), "moto_server", "-H", "127.0.0.1", "-p", "0")
	output, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	address := regexp.MustCompile(`http://127\.0\.0\.1:\d+`)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if url := address.FindString(lines.Text()); url != "" {
			return url
		}
	}
	t.Fatal("moto_server ended before it listened")
	return ""
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The simulator shares its author's reading of EC2's wire format; moto does not.
func TestWireFormatAgainstMoto(t *testing.T) {
	o, ctx := options(nil), t.Context()
	o.Endpoint, o.HTTPClient = startMoto(t), nil
	client := ec2.NewFromConfig(sdk.Config{Region: "eu-west-1", Credentials: o.Credentials, BaseEndpoint: &o.Endpoint})
	subnet := must(client.DescribeSubnets(ctx, nil)).Subnets[0]
	f := fixture{T: t, provider: mustNew(t, config(spot, subnets("subnet-00000000", *subnet.SubnetId), func(c *aws.Config) {
		c.AMI = *must(client.DescribeImages(ctx, nil)).Images[0].ImageId
		c.SecurityGroupIDs = []string{*must(client.DescribeSecurityGroups(ctx, nil)).SecurityGroups[0].GroupId}
		c.VolumeSizeGB, c.ResourceTags = 80, map[string]string{"Team": "a & b"}
		c.Machine.DataDisk = &provider.DataDisk{MountPath: "/cache", SizeGB: 60}
	}), o)}

	equal(t, "machines at first", len(f.list()), 0)
	onDemand, foreign := request(), request()
	onDemand.OnDemand, foreign.Owner.ManagerID = true, "prod-2"
	created := map[string]provider.Machine{}
	for _, req := range []provider.CreateRequest{request(), onDemand, foreign} {
		m := f.create(req)
		m.State, m.Warning = provider.StateRunning, ""
		created[m.ID] = m
	}
	listed := f.list()
	equal(t, "machines", len(listed), 2)
	for _, m := range listed {
		equal(t, "listed machine", m, created[m.ID])
	}

	attribute := must(client.DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{InstanceId: &listed[0].ID, Attribute: "userData"}))
	contains(t, *attribute.UserData.Value, "IyEvYmluL2Jhc2gK") // #!/bin/bash
	sizes := map[int32]int{}
	for _, volume := range must(client.DescribeVolumes(ctx, nil)).Volumes {
		sizes[*volume.Size] = len(volume.Tags)
	}
	equal(t, "tags on each size of volume", sizes, map[int32]int{80: 7, 60: 7})

	equal(t, "failed deletes", len(f.deleteAll(append(listed, provider.Machine{ID: "i-0123456789abcdef0"}), 0)), 0)
	for _, m := range f.list() {
		equal(t, "down and reclaimed", [2]bool{m.State.Down(), m.Reclaimed}, [2]bool{true, false})
	}

	f.provider = mustNew(t, config(subnets(*subnet.SubnetId), func(c *aws.Config) { c.AMI = listed[0].Image }), o)
	var passed []string
	for _, check := range f.provider.Check(ctx, owner) {
		if check.Verdict == provider.VerdictOK {
			passed = append(passed, check.Name)
		}
	}
	contains(t, strings.Join(passed, ","), "credentials", "subnets", "instance types", "zones", "launch")
}
