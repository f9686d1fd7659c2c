// Package router keeps the health, load and speed of replicas, and chooses one
// for a request.
//
// Load is counted from the moment of choice, by the gateway's own counters, so
// a burst is spread before any engine could report it. Nothing here locks:
// choosing a replica and starting a request on it must be one step, so the caller
// holds one lock around both.
//
// The rule prices each choice in seconds, from speeds learned per replica: the
// request's own wait and decoding, the delay that it brings to answers under
// way, and what it costs the caches. It grew from LMetric (arXiv 2603.15202),
// which multiplies prefill work by batch size; here an answer counts by how
// young it is, since only a short one is spoiled by a stall. A replica that is
// swamped gets no credit for what it holds, so one popular prompt can't draw a
// whole burst to it.
package router
