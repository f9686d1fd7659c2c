package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// AddReplicaHours adds stretches of time, in their order, to the hours that they
// are part of. It stores them in the background, trying until it succeeds, and
// does not block. Each stretch must be given once, though other gateways may give it too.
func (s *Store) AddReplicaHours(parts []ReplicaHour) {
	s.hours.mu.Lock()
	defer s.hours.mu.Unlock()
	s.hours.addLocked(parts)
}

// unstoredHours is what has yet to be added to the ledger's replica hours. It
// holds differences, not totals, so nothing has to be read before a gateway starts.
type unstoredHours struct {
	mu    sync.Mutex
	parts []ReplicaHour
	at    map[hourKey]int // in parts
	err   error           // of the last flush
}

type hourKey struct {
	start   int64
	backend string
}

func (u *unstoredHours) addLocked(parts []ReplicaHour) {
	if u.at == nil {
		u.at = map[hourKey]int{}
	}
	for _, part := range parts {
		key := hourKey{nanos(part.Start), part.Backend}
		if i, ok := u.at[key]; ok {
			u.parts[i] = u.parts[i].Plus(part)
		} else {
			u.at[key], u.parts = len(u.parts), append(u.parts, part)
		}
	}
}

// flush adds all that waits in one transaction, or else keeps it.
func (u *unstoredHours) flush(ctx context.Context, db *database, shared bool) {
	u.mu.Lock()
	taken := u.parts
	u.parts, u.at = nil, nil
	u.mu.Unlock()
	if len(taken) == 0 {
		return
	}
	err := errors.New("the write panicked") // unless it returns
	defer func() { u.flushed(taken, err) }()
	// A gateway that is alone counts all its time, even if its clock has been put back.
	err = transact(ctx, db, func(tx *txn) error { return addToHours(ctx, tx, taken, shared) })
}

// flushed takes back the parts that a flush could not store.
func (u *unstoredHours) flushed(taken []ReplicaHour, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.err = err; err != nil {
		later := u.parts
		u.parts, u.at = nil, nil
		u.addLocked(append(taken, later...))
	}
}

func (u *unstoredHours) problem() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.err
}

// addToHours takes at most one part of each hour. With once, it leaves out what is covered already.
func addToHours(ctx context.Context, tx *txn, parts []ReplicaHour, once bool) error {
	var keys, rows [][]any
	for _, part := range parts {
		keys = append(keys, []any{ReplicaHours.kind, nanos(part.Start.Add(time.Hour)), nanos(part.Start), part.Backend})
	}
	err := tx.queryEach(ctx, `SELECT json FROM timelines WHERE kind = $1 AND until = $2 AND start = $3 AND id = $4`, keys, func(i int, found cursor) error {
		hour := parts[i]
		if found.Next() {
			var text []byte
			var stored ReplicaHour
			if err := errors.Join(found.Scan(&text), json.Unmarshal(text, &stored)); err != nil {
				return fmt.Errorf("add to an hour of %s: %w", hour.Backend, err)
			}
			if once {
				if hour = hour.beyond(stored.Covered); hour.Allocated == 0 {
					return nil
				}
			}
			hour = stored.Plus(hour)
		}
		row, err := ReplicaHours.row(hour.Start, hour.Start.Add(time.Hour), hour.Backend, hour)
		rows = append(rows, row)
		return err
	})
	if err != nil {
		return err
	}
	return tx.execEach(ctx, putOnTimeline, rows)
}

// Plus joins a later part of the same hour. Where the settings differ, GPUs and
// PerGPUHour become the means that keep the hour's GPU time and cost what they
// were; the type and the purchase are the later ones.
func (h ReplicaHour) Plus(later ReplicaHour) ReplicaHour {
	gpuTime, laterGPUTime := h.GPUs*h.Allocated.Seconds(), later.GPUs*later.Allocated.Seconds()
	sum := ReplicaHour{
		Start: h.Start, Backend: h.Backend, Covered: h.Covered.with(later.Covered),
		Models: slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.Models, later.Models)))),

		GPUType:  cmp.Or(later.GPUType, h.GPUType),
		GPUs:     mean(h.GPUs, h.Allocated.Seconds(), later.GPUs, later.Allocated.Seconds()),
		Purchase: cmp.Or(later.Purchase, h.Purchase),
		PeakGBs:  cmp.Or(later.PeakGBs, h.PeakGBs),

		PriceIsEstimate: h.PriceIsEstimate || later.PriceIsEstimate,

		Allocated: h.Allocated + later.Allocated,
		InService: h.InService + later.InService,
		Busy:      h.Busy.joined(later.Busy),
		Worked:    h.Worked.joined(later.Worked),
		Bandwidth: h.Bandwidth.joined(later.Bandwidth),
		KVUse:     h.KVUse.joined(later.KVUse),

		PrefillPerToken: meanPace(h.PrefillPerToken, h.Timed, later.PrefillPerToken, later.Timed),
		DecodePerToken:  meanPace(h.DecodePerToken, h.Timed, later.DecodePerToken, later.Timed),
		Timed:           h.Timed + later.Timed,
	}
	if h.PerGPUHour != nil || later.PerGPUHour != nil {
		sum.PerGPUHour = new(meter.USD(math.Round(mean(h.priceOrZero(), gpuTime, later.priceOrZero(), laterGPUTime))))
	}
	return sum
}

func (h ReplicaHour) priceOrZero() float64 {
	if h.PerGPUHour == nil {
		return 0
	}
	return float64(*h.PerGPUHour)
}

func (g Gauge) joined(other Gauge) Gauge { return Gauge{g.Seen + other.Seen, g.Used + other.Used} }

// mean is exact for equal values, so a setting that never changes never drifts.
func mean(a, weightOfA, b, weightOfB float64) float64 {
	if weightOfA == 0 {
		return b
	}
	return a + (b-a)*weightOfB/(weightOfA+weightOfB)
}

// meanPace returns all the time over all the tokens, from the time for a token in each of two stretches.
func meanPace(a, lengthOfA, b, lengthOfB time.Duration) time.Duration {
	if a == 0 || b == 0 || lengthOfA+lengthOfB == 0 {
		return cmp.Or(b, a)
	}
	tokens := float64(lengthOfA)/float64(a) + float64(lengthOfB)/float64(b)
	return time.Duration(math.Round(float64(lengthOfA+lengthOfB) / tokens))
}
