package aws_test

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/aws"
	"github.com/superplanehq/fleet-manager/release"
)

func Example() {
	p, err := aws.New(context.Background(), aws.Config{
		Region:           "eu-west-1",
		AMI:              "ami-0123456789abcdef0",
		Architecture:     release.AMD64,
		InstanceTypes:    []string{"m7i.xlarge", "m6i.xlarge"},
		SubnetIDs:        []string{"subnet-0123456789abcdef0", "subnet-0123456789abcdef1"},
		SecurityGroupIDs: []string{"sg-0123456789abcdef0"},
		Machine:          provider.MachineConfig{Spot: true},
	}, aws.Options{
		// Leave this out for the SDK's default credential chain.
		Credentials: credentials.NewStaticCredentialsProvider("key-id", "secret", ""),
	})
	if err != nil {
		fmt.Println(err)
		return
	}

	// p goes into a fleet.Spec.
	fmt.Println(p.Describe().Location, p.Describe().Image)
	// Output: aws/eu-west-1 ami-0123456789abcdef0
}
