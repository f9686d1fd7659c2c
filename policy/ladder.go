package policy

import (
	"slices"
	"time"
)

// Level is how far a model's service is degraded.
type Level string

// The rungs of the ladder, from the bottom. Automatically, each includes those below it.
const (
	Normal    Level = "normal"
	Delay     Level = "delay"     // background classes get only spare capacity
	Trim      Level = "trim"      // requests are cut down by the model's trim
	Downshift Level = "downshift" // requests go to the model's degrade_to
	Shed      Level = "shed"      // requests are refused
)

// An operator can order any rung but Normal, or one of these.
const (
	Auto Level = "auto" // leaves it to the gateway
	Off  Level = "off"  // only queues and refuses
)

var rungs = [...]Level{Normal, Delay, Trim, Downshift, Shed}

// OrderLevels are the levels that an operator can order.
var OrderLevels = []Level{Auto, Off, Delay, Trim, Downshift, Shed}

const (
	// calm is how long a level must not have been needed before it is left.
	calm = 20 * time.Second
	// descentGap is the least time between two descents.
	descentGap = time.Minute
)

// Ladder is a pool's automatic level. It climbs at once, and comes down slowly.
// The zero Ladder is at Normal. It is not safe for concurrent use.
type Ladder struct {
	rung      int
	since     time.Time
	needed    [len(rungs)]time.Time
	descended time.Time
}

// Level returns the present level, and when it was reached.
func (l *Ladder) Level() (Level, time.Time) { return rungs[l.rung], l.since }

// AtLeast reports whether the present level includes another.
func (l *Ladder) AtLeast(level Level) bool { return l.rung >= slices.Index(rungs[:], level) }

// Need notes that a level is needed, and reports whether the Ladder has climbed to it.
func (l *Ladder) Need(now time.Time, level Level) (climbed bool) {
	rung := slices.Index(rungs[:], level)
	l.needed[rung] = now
	if climbed = rung > l.rung; climbed {
		l.rung, l.since = rung, now
	}
	return climbed
}

// Needed reports whether a level has been needed of late.
func (l *Ladder) Needed(now time.Time, level Level) bool {
	return now.Sub(l.needed[slices.Index(rungs[:], level)]) < calm
}

// Relax comes down to the highest level that has been needed of late, if it is time to.
func (l *Ladder) Relax(now time.Time) (descended bool) {
	rung := l.rung
	for rung > 0 && !l.Needed(now, rungs[rung]) {
		rung--
	}
	if descended = rung < l.rung && now.Sub(l.descended) >= descentGap; descended {
		l.rung, l.since, l.descended = rung, now, now
	}
	return descended
}
