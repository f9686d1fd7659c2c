package policy

import "time"

// drain measures how fast a class's queue moves, while it has one.
type drain struct {
	service, seconds float64 // fading sums, over the last few dozen turns
	turns            int
	since            time.Time // of the last turn, or of the queue's start; zero if none waits
	ended            time.Time
}

// Waiting notes whether any of the class's requests wait.
func (d *drain) Waiting(now time.Time, some bool) {
	switch {
	case some && d.since.IsZero():
		if now.Sub(d.ended) > activeFor {
			*d = drain{}
		}
		d.since = now
	case !some && !d.since.IsZero():
		d.seconds += now.Sub(d.since).Seconds()
		d.since, d.ended = time.Time{}, now
	}
}

// Served notes the turn of a request that had to wait.
func (d *drain) Served(now time.Time, service int) {
	const fade = 0.96
	if d.since.IsZero() {
		return
	}
	d.service, d.seconds = d.service*fade+float64(service), d.seconds*fade+now.Sub(d.since).Seconds()
	d.since = now
	d.turns++
}

// Wait estimates how long so much service takes to be given its turns. Until the
// queue has shown its pace, it goes by a pool's seats, if that has a limit.
func (d *Demand) Wait(now time.Time, service, each, seats int) (wait time.Duration, known bool) {
	const telling = 4
	switch {
	case d.turns >= telling && d.service > 0:
		seconds := d.seconds
		if !d.since.IsZero() {
			seconds += now.Sub(d.since).Seconds()
		}
		return scale(time.Second, min(seconds*float64(service)/d.service, 1e6)), true
	case seats > 0 && d.seatTime > 0:
		return scale(d.seatTime, float64(service)/float64(max(each, 1))/float64(seats)), true
	}
	return 0, false
}

// strain tells lasting overload from a burst. A burst is best served late; but
// when requests keep coming faster than they go, serving all of them late helps nobody.
type strain struct {
	from, last time.Time // of the present run of arrivals that would be late
	queued     int       // at its start
	shedUntil  time.Time
}

// Late notes an arrival that is expected to miss an objective, with so many
// waiting, and reports whether it is to be refused. Hopeless says that it would
// outwait even its patience.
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
