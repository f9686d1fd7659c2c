package policy

import (
	"math"
	"time"
)

// Allowance is the state of a limit for each minute. The zero Allowance is no limit.
type Allowance struct {
	Limit, Remaining int64
	Debt             int64         // what was used beyond the limit, and time has yet to repay
	Reset            time.Duration // until it is whole again
}

// bucket is a token bucket that holds a minute's worth. It goes into debt when
// a request turns out to have used more than was left. The zero bucket is no limit.
type bucket struct {
	size, level float64
	at          time.Time
	fills       uint64 // how often it has come to be full
}

// debit is what one request has taken from a bucket.
type debit struct {
	amount int64
	fills  uint64
}

func (b *bucket) resize(now time.Time, perMinute int) {
	used := b.size - b.level
	if b.size == 0 || perMinute == 0 {
		used, b.at = 0, now
		b.fills++
	}
	b.size = float64(perMinute)
	if used > 0 {
		// A lower limit starts empty at worst: what the old one allowed is no debt.
		b.level = max(b.size-used, min(b.level, 0))
	} else {
		b.level = b.size
	}
}

func (b *bucket) refill(now time.Time) {
	if b.size == 0 {
		return
	}
	if passed := now.Sub(b.at); passed > 0 {
		b.at = now
		b.add(float64(passed) * b.size / float64(time.Minute))
	}
}

func (b *bucket) add(amount float64) {
	if b.level += amount; b.level >= b.size {
		b.level = b.size
		b.fills++
	}
}

// wait returns how long it is until the amount can be taken. More than the
// bucket holds can be when it is full, since the amount is only an estimate.
func (b *bucket) wait(amount int64) time.Duration {
	if b.size == 0 {
		return 0
	}
	return b.timeTo(min(float64(max(amount, 1)), b.size))
}

// timeTo rounds up to the milliseconds that clients are told.
func (b *bucket) timeTo(level float64) time.Duration {
	const (
		perMinute = float64(time.Minute / time.Millisecond)
		longest   = 365 * 24 * 60 * perMinute
		noise     = 1e-6 // of floating point
	)
	ms := math.Ceil((level-b.level)*perMinute/b.size - noise)
	return time.Duration(min(max(ms, 0), longest)) * time.Millisecond
}

func (b *bucket) take(amount int64) {
	if b.size > 0 {
		b.level -= float64(amount)
	}
}

// correct turns a debit into what was really used. Time has already repaid one
// from before the bucket was last full.
func (b *bucket) correct(d debit, used int64) {
	if excess := d.amount - used; b.size > 0 && (excess < 0 || d.fills == b.fills) {
		b.add(float64(excess))
	}
}

func (b *bucket) allowance() Allowance {
	if b.size == 0 {
		return Allowance{}
	}
	const largest = 1 << 60 // which a float64 converts exactly
	level := int64(min(max(b.level, -largest), largest))
	return Allowance{Limit: int64(min(b.size, largest)), Remaining: max(level, 0), Debt: max(-level, 0), Reset: b.timeTo(b.size)}
}
