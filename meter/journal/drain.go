package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"slices"

	"github.com/sluice-gateway/sluice/meter"
)

// Batch gives records, each with its JSON. Both are valid only until the next.
type Batch = iter.Seq2[*meter.Record, []byte]

// BatchOf returns records as a batch.
func BatchOf(records []meter.Record) Batch {
	return func(yield func(*meter.Record, []byte) bool) {
		var encoded []byte
		for i := range records {
			encoded = records[i].AppendStored(encoded[:0])
			if !yield(&records[i], encoded) {
				return
			}
		}
	}
}

// Sink stores a batch of records and the outcomes that were among them. It returns nil only
// once all are durable. A record can come more than once, and is known by its ID. So can an outcome.
type Sink func(batch Batch, outcomes []meter.Outcome) error

// Drain gives the sink, in batches, what was appended before the call and has
// not been drained yet. It stops at the sink's first error. Only one Drain may
// run at a time.
func (j *Journal) Drain(sink Sink) error {
	// Memory comes first: it is the least safe, and needs no working disk.
	if err := j.drainHeld(sink); err != nil {
		return err
	}
	var unreadable error
	for _, seg := range j.snapshot() {
		j.mu.Lock()
		from, to, records, decoded := seg.drained, seg.size, seg.records, seg.decoded
		j.mu.Unlock()
		if from == to {
			continue
		}

		j.readBuffer = slices.Grow(j.readBuffer[:0], int(to-from))
		data, err := seg.read(j.readBuffer[:to-from], from)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			unreadable = fmt.Errorf("read journal: %w", err)
			continue
		}
		intact, corrupt, err := deliver(data, decoded, sink)
		if err != nil {
			return err
		}
		recycle(decoded)

		j.mu.Lock()
		seg.decoded, j.decoded = slices.Clone(seg.decoded[len(decoded):]), j.decoded-len(decoded)
		j.corrupt += corrupt
		cut := int64(len(data)) < to-from
		if cut {
			j.dropped += max(0, records-seg.drainedRecords-intact-corrupt)
		}
		seg.drained, seg.drainedRecords = to, records
		active := !seg.sealed
		j.mu.Unlock()
		if cut && active {
			j.abandonActive(fmt.Errorf("%s was removed or cut short", seg.path))
		}
	}
	return unreadable
}

func (j *Journal) drainHeld(sink Sink) error {
	j.mu.Lock()
	goal := j.held.first + len(j.held.lines)
	j.mu.Unlock()
	for {
		j.mu.Lock()
		reached := j.held.first >= goal
		lines, end := j.held.oldest()
		j.mu.Unlock()
		if reached {
			return nil
		}

		_, corrupt, err := deliver(slices.Concat(lines...), nil, sink)
		if err != nil {
			return err
		}
		j.mu.Lock()
		j.corrupt += corrupt
		j.held.release(end)
		j.mu.Unlock()
	}
}

// Replay gives the sink every intact record in the journal in dir. It
// changes nothing there, so it is safe even if a [Journal] opens meanwhile.
func Replay(dir string, sink Sink) error { return ReplayBetween(dir, Position{}, End, sink) }

// ReplayBetween is [Replay] for the records from one position up to another.
func ReplayBetween(dir string, from, to Position, sink Sink) error {
	segments, err := findSegments(dir)
	if err != nil {
		return fmt.Errorf("read journal: %w", err)
	}
	for _, seg := range segments {
		if seg.number < from.Segment || seg.number > to.Segment {
			continue
		}
		data, err := os.ReadFile(seg.path)
		// A segment that has gone was drained by its Journal.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("read journal: %w", err)
		}
		if seg.number == to.Segment {
			data = data[:min(max(to.Offset, 0), int64(len(data)))]
		}
		if seg.number == from.Segment {
			data = data[min(max(from.Offset, 0), int64(len(data))):]
		}
		if _, _, err := deliver(data, nil, sink); err != nil {
			return err
		}
	}
	return nil
}

// deliver gives the sink the intact lines of data as one batch. Some of them may be decoded already, in order.
func deliver(data []byte, decoded []*meter.Record, sink Sink) (intact, corrupt int64, err error) {
	if len(data) == 0 {
		return 0, 0, nil
	}
	outcomes, damaged := outcomesIn(data)
	err = sink(func(yield func(*meter.Record, []byte) bool) {
		intact, corrupt = 0, 0
		ahead, scratch := decoded, new(meter.Record)
		for line := range bytes.SplitSeq(data, []byte("\n")) {
			if len(line) == 0 || holdsOutcome(line) {
				continue
			}
			r := scratch
			encoded, ok := Payload(line)
			if ok && len(ahead) > 0 && hasID(encoded, ahead[0].ID) {
				r, ahead = ahead[0], ahead[1:]
			} else if !ok || r.UnmarshalJSON(encoded) != nil || r.ID == "" {
				corrupt++
				continue
			}
			intact++
			if !yield(r, encoded) {
				return
			}
		}
	}, outcomes)
	return intact + int64(len(outcomes)), corrupt + damaged, err
}
