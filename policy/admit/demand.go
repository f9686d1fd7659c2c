package admit

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
)

const (
	// activeFor is how long after its last request a class has capacity kept for it.
	activeFor = 30 * time.Second
	// rateMemory is the time over which arrivals are averaged.
	rateMemory = 5 * time.Second
	// usualOutput stands until a class has shown the length of its answers.
	usualOutput = 64
	// meanMemory is the number of requests in a moving mean.
	meanMemory = 16
)

// FadingSum is a sum in which each addition fades away. The zero FadingSum is empty.
type FadingSum struct {
	sum float64
	at  time.Time
}

// Add adds to the sum, which loses all but 1/e of itself in the time memory.
func (f *FadingSum) Add(now time.Time, x float64, memory time.Duration) {
	f.sum, f.at = f.Sum(now, memory)+x, now
}

// Sum returns what is left.
func (f *FadingSum) Sum(now time.Time, memory time.Duration) float64 {
	return f.sum * math.Exp(-float64(max(now.Sub(f.at), 0))/float64(memory))
}

// Demand is what one class asks of one pool.
type Demand struct {
	Class    *config.Class
	InFlight int

	arrivals FadingSum
	answers  int
	// These are moving means: of a request's time on its replica, of its prefill, and of its answer's length.
	duration, prefill time.Duration
	output            float64
	short             float64 // a length that nine answers in ten reach

	queued   int
	outsized int // how many of the queued wait only because they are large
	// lastTurn is when one of its requests last got a replica or, if that is later, when they began to wait.
	lastTurn time.Time
	maxWait  time.Duration

	queueSpeed
	strain
}

// Queued returns how many of the class's requests wait.
func (d *Demand) Queued() int { return d.queued }

// ShortestMaxWait returns a time that every queued request may wait. A request keeps
// the max_wait that it came with, so theirs can differ after a reload.
func (d *Demand) ShortestMaxWait() time.Duration { return d.maxWait }

// Enqueued counts a request that has begun to wait, for maxWait at most.
func (d *Demand) Enqueued(now time.Time, maxWait time.Duration) {
	if d.queued == 0 {
		d.lastTurn, d.maxWait = now, maxWait
	}
	d.maxWait = min(d.maxWait, maxWait)
	d.queued++
	d.noteWaiting(now)
}

// MarkOutsized notes that a queued request waits only because it is large. Such a
// wait says nothing of how fast the queue moves.
func (d *Demand) MarkOutsized(now time.Time) {
	d.outsized++
	d.noteWaiting(now)
}

// Dequeued counts a request that no longer waits, and says whether it had been marked outsized.
func (d *Demand) Dequeued(now time.Time, outsized bool) {
	d.queued--
	if outsized {
		d.outsized--
	}
	d.noteWaiting(now)
}

func (d *Demand) noteWaiting(now time.Time) { d.setWaiting(now, d.queued > d.outsized) }

// Assigned counts a request that this gateway has given a replica.
func (d *Demand) Assigned(now time.Time) {
	d.InFlight++
	d.lastTurn = now
}

// StarvedFor returns how long the class has had requests waiting and none given a replica.
func (d *Demand) StarvedFor(now time.Time) time.Duration {
	if d.queued == 0 {
		return 0
	}
	return now.Sub(d.lastTurn)
}

// Arrived counts requests, whatever becomes of them.
func (d *Demand) Arrived(now time.Time, n int) { d.arrivals.Add(now, float64(n), rateMemory) }

// Active reports whether more requests are to be expected.
func (d *Demand) Active(now time.Time) bool {
	return !d.arrivals.at.IsZero() && now.Sub(d.arrivals.at) < activeFor
}

// Answered learns from a request that spent so long on its replica.
func (d *Demand) Answered(duration, prefill time.Duration, output int) {
	d.answers = min(d.answers+1, meanMemory)
	d.duration += (duration - d.duration) / time.Duration(d.answers)
	d.prefill += (prefill - d.prefill) / time.Duration(d.answers)
	d.output += (float64(output) - d.output) / float64(d.answers)
	// Nine steps up cancel one step down, so d.short settles at the tenth percentile.
	const up, down = 1.01, 1.094
	switch {
	case d.answers < meanMemory:
		d.short = d.output * 2 / 3
	case float64(output) > d.short:
		d.short *= up
	default:
		d.short /= down
	}
	d.short = max(d.short, 1)
}

// Output returns the mean length of an answer, and a length that most answers reach.
// The limit is the request's max_tokens, or 0.
func (d *Demand) Output(limit int) (mean, short int) {
	const shortest = 16 // the pace of a shorter one is too much a matter of chance to protect
	mean, short = usualOutput, usualOutput
	if d.answers > 0 {
		mean, short = int(d.output), max(int(d.short), shortest)
	}
	if limit > 0 {
		return min(mean, limit), max(min(short, limit), shortest)
	}
	return mean, short
}

// turnover returns how many of its requests end in a second, or 0 if that is not known.
func (d *Demand) turnover() float64 {
	if d.duration <= 0 {
		return 0
	}
	return float64(d.InFlight) / d.duration.Seconds()
}

// headroom returns the slots to keep free so that few of the class's requests
// wait longer than patience, in a full pool where so many requests end in a second.
func (d *Demand) headroom(now time.Time, turnover float64, patience time.Duration) int {
	const missed = 0.003 // the share of requests that may wait longer
	rate := d.arrivals.Sum(now, rateMemory) / rateMemory.Seconds()
	// The class has no use for more than it is ever likely to hold at once.
	usual := rate * max(d.duration, patience).Seconds()
	most := usual + 3*math.Sqrt(usual) - float64(d.InFlight)
	if turnover > rate {
		// It takes each slot that comes free, so its shortfall is an M/M/1 queue.
		most = min(most, (math.Log(missed)+(turnover-rate)*patience.Seconds())/math.Log(rate/turnover)+0.5)
	}
	return int(max(most, 0))
}

// SlotsToKeep returns how many of a pool's slots lower classes must leave free for this
// one: what remains of its reserve, or what its objective needs if that is more. Turnover is the pool's.
func (d *Demand) SlotsToKeep(now time.Time, slots int, turnover float64) int {
	keep := int(math.Ceil(d.Class.Reserve*float64(slots)-1e-9)) - d.InFlight
	if ttft := d.Class.SLO.TTFT; ttft > 0 {
		patience := max(ttft-2*d.prefill, ttft/4) * 2 / 3
		keep = max(keep, d.headroom(now, turnover, patience))
	}
	return max(keep, 0)
}

// Demands has a pool's Demand for each class, from the highest priority down.
type Demands []*Demand

// Named returns the Demand of a class, or nil.
func (ds Demands) Named(class string) *Demand {
	for _, d := range ds {
		if d.Class.Name == class {
			return d
		}
	}
	return nil
}

// Of returns the Demand of a class, which it adds if there is none.
func (ds *Demands) Of(class *config.Class) *Demand {
	if d := ds.Named(class.Name); d != nil {
		return d
	}
	return ds.Configure(class)
}

// Configure adds a class, or takes in its new settings.
func (ds *Demands) Configure(class *config.Class) *Demand {
	d := ds.Named(class.Name)
	if d == nil {
		d = new(Demand)
		*ds = append(*ds, d)
	}
	d.Class = class
	slices.SortFunc(*ds, func(a, b *Demand) int {
		return cmp.Or(cmp.Compare(b.Class.Priority, a.Class.Priority), cmp.Compare(a.Class.Name, b.Class.Name))
	})
	return d
}

// Above returns the Demands of the classes with a higher priority.
func (ds Demands) Above(priority int) Demands {
	n := 0
	for n < len(ds) && ds[n].Class.Priority > priority {
		n++
	}
	return ds[:n]
}

// Active reports whether any of the classes is in use.
func (ds Demands) Active(now time.Time) bool {
	return slices.ContainsFunc(ds, func(d *Demand) bool { return d.Active(now) })
}

// Shedding reports whether late requests of any of the classes are being refused.
func (ds Demands) Shedding(now time.Time) bool {
	return slices.ContainsFunc(ds, func(d *Demand) bool { return d.Shedding(now) })
}

// Waiting reports whether any of the classes has a request queued.
func (ds Demands) Waiting() bool {
	return slices.ContainsFunc(ds, func(d *Demand) bool { return d.queued > 0 })
}

// Turnover returns how many requests of all the classes end in a second.
func (ds Demands) Turnover() (perSecond float64) {
	for _, d := range ds {
		perSecond += d.turnover()
	}
	return perSecond
}
