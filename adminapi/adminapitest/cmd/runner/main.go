// Command runner is a stand-in for SuperPlane's runner, for tests against package
// adminapitest. Build it static, with the version that the fleet expects:
//
//	CGO_ENABLED=0 go build -ldflags "-X main.version=v1.0.0" ./adminapi/adminapitest/cmd/runner
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
)

var version = "dev"

func main() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, interrupt := context.WithCancel(context.Background())
	go func() {
		<-signals
		interrupt()
		<-signals
		os.Exit(1)
	}()
	os.Exit(adminapitest.RunRunner(ctx, adminapitest.RunnerOptions{
		Args: os.Args[1:], LookupEnv: os.LookupEnv, Version: version, Stdout: os.Stdout, Stderr: os.Stderr,
	}))
}
