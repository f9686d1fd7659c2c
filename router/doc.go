// Package router keeps the health and load of replicas, and chooses one for a
// request.
//
// Load is counted from the moment of choice, by the gateway's own counters, so
// a burst is spread before any engine could report it. Nothing here locks:
// choosing a replica and taking a Lease on it must be one step, so the caller
// holds one lock around both.
//
// The rule is LMetric (arXiv 2603.15202), the product of a replica's prefill
// work and its batch size, with one addition: a charge for computing tokens
// that another replica already holds. A replica that is swamped gets no credit
// for what it holds, so one popular prompt can't pile a burst onto it.
package router
