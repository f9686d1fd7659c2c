package policy

import (
	"math"
	"time"
)

// RateState is the state of a limit for each minute. The zero RateState means that there is no limit.
type RateState struct {
	Limit, Remaining int64
	Debt             int64         // what was used beyond the limit, and time has yet to repay
	Reset            time.Duration // how long it is until the whole limit is available again
}

// bucket is a token bucket that holds a minute's worth. It goes into debt when
// a request turns out to have used more than was left. The zero bucket is no limit.
type bucket struct {
	size, level float64
	refilled    time.Time
	// fills counts the times that the bucket has become full. If it has changed
	// since a debit, time has repaid that debit, and a refund would pay it twice.
	fills uint64
}

// Fills has the number of times that each of an account's buckets has become full.
type Fills struct{ Requests, Tokens uint64 }

// debit is what one request has taken from a bucket, and the bucket's fills at that time.
type debit struct {
	amount int64
	fills  uint64
}

// resize sets a new limit, and keeps what has been used.
func (b *bucket) resize(now time.Time, perMinute int) {
	used := b.size - b.level
	if b.size == 0 || perMinute == 0 {
		used, b.refilled = 0, now
		b.fills++
	}
	b.size = float64(perMinute)
	if used > 0 {
		// A lower limit starts empty at worst, because what the old one allowed is not a debt.
		b.level = max(b.size-used, min(b.level, 0))
	} else {
		b.level = b.size
	}
}

// scale sets a new limit, and keeps the bucket as full in proportion as it was.
func (b *bucket) scale(perMinute int) {
	if b.size > 0 {
		b.level, b.size = b.level*float64(perMinute)/b.size, float64(perMinute)
	}
}

func (b *bucket) refill(now time.Time) {
	if b.size == 0 {
		return
	}
	if passed := now.Sub(b.refilled); passed > 0 {
		b.refilled = now
		b.add(float64(passed) * b.size / float64(time.Minute))
	}
}

func (b *bucket) add(amount float64) {
	b.level += amount
	if b.level >= b.size {
		b.level = b.size
		b.fills++
	}
}

// wait returns how long it is until an amount can be taken. A full bucket gives
// any amount, even more than its size, since the amount is only an estimate.
func (b *bucket) wait(amount int64) time.Duration {
	if b.size == 0 {
		return 0
	}
	return b.timeTo(min(float64(max(amount, 1)), b.size))
}

// timeTo returns how long it is until the bucket reaches a level. It rounds up
// to whole milliseconds, which is what clients are told.
func (b *bucket) timeTo(level float64) time.Duration {
	const (
		msPerMinute   = float64(time.Minute / time.Millisecond)
		longest       = 365 * 24 * 60 * msPerMinute
		roundingError = 1e-6
	)
	ms := math.Ceil((level-b.level)*msPerMinute/b.size - roundingError)
	return time.Duration(min(max(ms, 0), longest)) * time.Millisecond
}

func (b *bucket) take(amount int64) {
	if b.size > 0 {
		b.level -= float64(amount)
	}
}

// correct turns a debit into what was really used. It refunds nothing if the
// bucket has been full since the debit.
func (b *bucket) correct(d debit, used int64) {
	if excess := d.amount - used; b.size > 0 && (excess < 0 || d.fills == b.fills) {
		b.add(float64(excess))
	}
}

// unrepaid returns how much of an amount that was taken time has not put back yet.
func (b *bucket) unrepaid(amount int64) int64 {
	return int64(math.Ceil(max(min(float64(amount), b.size-b.level), 0)))
}

func (b *bucket) state() RateState {
	if b.size == 0 {
		return RateState{}
	}
	const largest = 1 << 60 // a float64 converts this exactly
	level := int64(min(max(b.level, -largest), largest))
	return RateState{Limit: int64(min(b.size, largest)), Remaining: max(level, 0), Debt: max(-level, 0), Reset: b.timeTo(b.size)}
}
