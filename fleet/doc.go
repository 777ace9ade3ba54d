// Package fleet keeps SuperPlane's runner fleets matched to demand.
//
// A [Reconciler] keeps one fleet and a [Manager] keeps many. Each queued task gets
// one fresh machine from a provider, and the machine is deleted once the server
// says that its runner has terminated. The server's records and the marks on the
// machines are the only durable state, so a process may stop at any moment and
// the next one carries on. Stopping leaves machines running.
package fleet
