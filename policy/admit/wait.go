package admit

import "time"

// queueSpeed measures how fast a class's queue moves, while it has one.
type queueSpeed struct {
	service, seconds float64 // fading sums, over the last few dozen turns
	turns            int
	since            time.Time // the last turn, or else when the queue formed; zero while none waits
	ended            time.Time // when the queue last emptied
}

// setWaiting notes whether any of the class's requests wait.
func (d *queueSpeed) setWaiting(now time.Time, some bool) {
	switch {
	case some && d.since.IsZero():
		if now.Sub(d.ended) > activeFor {
			*d = queueSpeed{}
		}
		d.since = now
	case !some && !d.since.IsZero():
		d.seconds += now.Sub(d.since).Seconds()
		d.since, d.ended = time.Time{}, now
	}
}

// Served notes the turn of a request that had to wait.
func (d *queueSpeed) Served(now time.Time, service int) {
	const fade = 0.96
	if d.since.IsZero() {
		return
	}
	d.service, d.seconds = d.service*fade+float64(service), d.seconds*fade+now.Sub(d.since).Seconds()
	d.since = now
	d.turns++
}

// Wait estimates how long the queue takes to get through so much service. Until the
// queue has shown its speed, the estimate comes from the service of each request and
// the pool's slots, which are 0 if the pool has no limit.
func (d *Demand) Wait(now time.Time, service, each, slots int) (wait time.Duration, known bool) {
	const enoughTurns = 4
	switch {
	case d.turns >= enoughTurns && d.service > 0:
		seconds := d.seconds
		if !d.since.IsZero() {
			seconds += now.Sub(d.since).Seconds()
		}
		return scale(time.Second, min(seconds*float64(service)/d.service, 1e6)), true
	case slots > 0 && d.duration > 0:
		return scale(d.duration, float64(service)/float64(max(each, 1))/float64(slots)), true
	}
	return 0, false
}

// strain tells lasting overload from a burst. A burst is best served late; but
// when requests keep coming faster than they go, serving all of them late helps nobody.
type strain struct {
	from, last time.Time // the first and last of the present run of late arrivals
	queued     int       // how many were waiting at the start of that run
	shedUntil  time.Time
}

// Late notes an arrival that is expected to miss an objective, with so many
// waiting, and reports whether it is to be refused. Hopeless says that it would
// wait even longer than its class's max_wait.
func (s *strain) Late(now time.Time, objective time.Duration, queued int, hopeless bool) (shed bool) {
	if now.Sub(s.last) > objective {
		s.from, s.queued = now, queued
	}
	s.last = now
	growing := queued >= s.queued+s.queued/4+2
	if s.Shedding(now) || now.Sub(s.from) > objective/2 && (growing || hopeless) {
		s.shedUntil = now.Add(2 * objective)
	}
	return s.Shedding(now)
}

// Shedding reports whether the class's late requests are being refused.
func (s *strain) Shedding(now time.Time) bool { return now.Before(s.shedUntil) }
