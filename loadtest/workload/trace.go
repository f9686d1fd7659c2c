package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// mostTokens keeps a mistyped length from becoming gigabytes of text.
const mostTokens = 10_000_000

// Trace is recorded traffic: arrivals and lengths, with no text.
type Trace struct{ rows []row }

type row struct {
	at            time.Duration
	input, output int
	blocks        []int64 // equal ids mean an equal prefix; none if the trace does not say
}

// ReadTrace reads a Mooncake or an Azure trace, telling them apart by content.
// A limit above 0 takes only so many rows from its start.
func ReadTrace(path string, limit int) (*Trace, error) {
	var rows []row
	var parse func(line []byte) (row, error)
	err := readLines(path, func(line []byte) (err error) {
		if parse == nil {
			if line[0] != '{' {
				parse, err = azureParser(line)
				return err
			}
			parse = parseMooncake
		}
		r, err := parse(line)
		if err != nil {
			return err
		}
		rows = append(rows, r)
		if len(rows) == limit {
			return errEnough
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("%s: the trace has no rows", path)
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.at, b.at) })
	return &Trace{rows}, nil
}

func checkTokens(field string, n int) error {
	if n < 0 || n > mostTokens {
		return fmt.Errorf("%s is %d, and must be from 0 to %d", field, n, mostTokens)
	}
	return nil
}

// Workload gives each row a text. Different seeds share none, so a run is cold
// even on servers that have had another.
func (t *Trace) Workload(seed uint64) Workload {
	w := make(Workload, len(t.rows))
	for i, start := range t.arrivals(seed) {
		r := t.rows[i]
		w[i] = Conversation{
			Start: start,
			Turns: []Turn{{OutputTokens: max(1, r.output)}},
			Prompt: func([]string) Prompt {
				return Prompt{Messages: []Message{{"user", r.text(seed, i)}}}
			},
		}
	}
	return w
}

func (r row) text(seed uint64, index int) string {
	const bytesPerToken = 6 // with room to spare
	var b strings.Builder
	left := max(1, r.input)
	b.Grow(left * bytesPerToken)
	for _, id := range r.blocks {
		n := min(left, mooncakeBlock)
		writeText(&b, derive(seed, forBlock, uint64(id)), n)
		left -= n
	}
	writeText(&b, derive(seed, forQuestion, uint64(index)), left)
	return b.String()[1:]
}

// arrivals spreads rows with one timestamp at random over a tick of the trace's
// clock, in their order. Left together they would be a burst that never happened.
func (t *Trace) arrivals(seed uint64) []time.Duration {
	r, tick := random(seed, forArrivals), t.tick()
	starts := make([]time.Duration, len(t.rows))
	for from, to := 0, 0; from < len(t.rows); from = to {
		at, width := t.rows[from].at, tick
		for to < len(t.rows) && t.rows[to].at == at {
			to++
		}
		if to < len(t.rows) {
			width = min(width, t.rows[to].at-at)
		}
		if to-from == 1 {
			width = 0
		}
		for i := from; i < to; i++ {
			starts[i] = at - t.rows[0].at + time.Duration(r.Float64()*float64(width))
		}
		slices.Sort(starts[from:to])
	}
	return starts
}

// tick returns the median step of the trace's clock.
func (t *Trace) tick() time.Duration {
	var steps []time.Duration
	for i, r := range t.rows[1:] {
		if step := r.at - t.rows[i].at; step > 0 {
			steps = append(steps, step)
		}
	}
	if len(steps) == 0 {
		return 0
	}
	slices.Sort(steps)
	return steps[(len(steps)-1)/2]
}
