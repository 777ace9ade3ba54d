package provider_test

import (
	"errors"
	"fmt"

	"github.com/superplanehq/fleet-manager/provider"
)

// A provider wraps a class only where it knows that no machine was made.
func ExampleRefused() {
	for _, err := range []error{
		fmt.Errorf("%w: zone a is full", provider.ErrNoCapacity),
		fmt.Errorf("%w: slow down", provider.ErrThrottled),
		errors.New("connection reset"),
	} {
		if provider.Refused(err) {
			fmt.Println("give up:", err)
		} else {
			fmt.Println("repeat the request:", err)
		}
	}
	// Output:
	// give up: no capacity: zone a is full
	// repeat the request: throttled: slow down
	// repeat the request: connection reset
}
