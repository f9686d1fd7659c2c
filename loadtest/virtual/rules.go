package virtual

import (
	"math"
)

// Rule is a way to choose a replica.
type Rule struct {
	Name string
	pick func(*choice) int // nil leaves the choice to the router
}

// ownRule is the product's own rule.
var ownRule = Rule{Name: "sluice"}

// RoundRobin takes the replicas in turn, as clients with no gateway do.
var RoundRobin = Rule{"round-robin", func(c *choice) int { return c.sent % len(c.replicas) }}

// baselines are our reading of other routers' rules, and not those routers.
// Each runs in the same dispatcher as Sluice's rule. It sees the same prefix
// index, and counters that are never stale.
var baselines = []Rule{
	RoundRobin,
	{"least-loaded", leastLoaded},
	{"dynamo", dynamo},
	{"sglang", sglang},
	{"llm-d", llmd},
	{"lmetric", lmetric},
}

func leastLoaded(c *choice) int {
	return c.lowest(func(r *replica, _ int) float64 { return float64(r.inFlight) })
}

func dynamo(c *choice) int {
	return c.lowest(func(r *replica, cached int) float64 { return float64(r.pending + c.tokens - cached + r.promptTokens) })
}

func lmetric(c *choice) int {
	return c.lowest(func(r *replica, cached int) float64 {
		return float64((r.pending + c.tokens - cached) * (r.inFlight + 1))
	})
}

func sglang(c *choice) int {
	const threshold, absolute, relative = 0.3, 64, 1.5
	least, most := c.span(func(r *replica, _ int) int { return r.inFlight })
	_, longest := c.span(func(_ *replica, cached int) int { return cached })
	if most-least > absolute && most > relative*least || longest <= threshold*float64(c.tokens) {
		return leastLoaded(c)
	}
	// Among equal matches the least loaded wins, which is the kindest reading.
	return c.lowest(func(r *replica, cached int) float64 {
		if float64(cached) < longest {
			return math.Inf(1)
		}
		return float64(r.inFlight)
	})
}

// llmd alone reads the engines' metrics, as they are at this instant.
func llmd(c *choice) int {
	least, most := c.span(func(r *replica, _ int) int { return r.engine.Load().Waiting })
	return c.lowest(func(r *replica, cached int) float64 {
		load := r.engine.Load()
		queue := (float64(load.Waiting) - least) / max(1, most-least)
		return -(3*float64(cached)/float64(max(1, c.tokens)) + 2*(1-queue) + 2*(1-load.KVUsage()))
	})
}
