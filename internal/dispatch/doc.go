// Package dispatch decides which replica serves each request, and when.
//
// A [Request] asks the [Dispatcher] for a replica. It waits in its model's queue
// if it must, and gets an [Assignment] or an error. Admitting a request, picking
// its replica and counting it there are one step, so a burst is spread before any
// engine could report it. The rules come from package admit, and the choice from
// package router. This package holds the live state that they work on.
//
// That state outlasts a reload. A [Replica] is one engine's address, a pool is
// one model's queue and level, and an [Endpoint] is a replica as one pool uses it.
// Behind the Dispatcher, each part has one job:
//
//   - fleet has the pools and replicas of the configuration in force.
//   - scheduler keeps the waiting requests, and gives them their turns.
//   - placer chooses the replica for one request, or reserves those that it waits for.
//   - steering degrades and refuses requests, by the ladder and by operators' orders.
//   - blame decides which failures count against a replica.
//   - watchdog calls for a test of a replica that seems not to work.
//   - outbox and mirrors send this gateway's load to its peers, and count theirs.
//
// The package starts no goroutine, opens no connection, and takes all time from
// the clock that it is given, so it runs unchanged on virtual time. Package
// monitor talks to the backends, and reports what it finds to each Replica.
//
// # Locking
//
// One mutex guards all the state, because pools can share replicas. The exported
// methods in dispatcher.go, assignment.go, operator.go, reports.go and peers.go take
// it. Unexported methods assume that it is held, unless their comments say otherwise.
//
// It is the innermost lock of the process: a caller may hold a lock of its own, and
// none of the caller's code runs under the mutex. Audit entries and the
// callbacks of Submit are queued, and run in order once it is released. They may run
// inside any of the methods above, so they must not take a lock that is held around one.
// The only exceptions are the clock and Options.Pick, which must not call back.
package dispatch
