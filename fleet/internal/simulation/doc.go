// Package simulation runs the real manager through seeded storms of faults in
// virtual time, and checks its safety rules and that it recovers. It holds only tests:
//
//	go test ./fleet/internal/simulation -seeds 10000
//	go test ./fleet/internal/simulation -seed 42 -v
//	go test ./fleet/internal/simulation -run Sabotage -sabotage -v
//
// A seed fixes the set-up, the schedule of faults and their odds. The order of
// goroutines that are ready at the same instant is the runtime's, so a failure may
// take a few runs of its seed (-count) to show again.
package simulation
