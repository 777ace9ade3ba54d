// Package benchmark measures the real manager against the in-memory SuperPlane and
// the in-memory provider. It holds only benchmarks, and tests that keep those of
// their figures that do not depend on the machine's speed. .ci/bench runs the
// benchmarks, with those of the cloud providers.
package benchmark
