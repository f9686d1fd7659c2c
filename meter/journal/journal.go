// Package journal keeps records on disk from the end of their request until a ledger has them.
//
// A record that [Journal.Append] has written survives the death of the process
// at once, and that of the machine within a second. While the disk fails or
// stalls, records wait in bounded memory. [Journal.Drain] delivers each record
// at least once. A torn or damaged line loses only its own record.
//
// The names of the segment files and the form of their lines are a stored format.
package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

const (
	// segmentSize is where a segment ends. It also bounds a batch, and the
	// work that is repeated after a crash.
	segmentSize = 4 << 20

	// maxHeld bounds the bytes of records that wait in memory for the disk.
	maxHeld = 64 << 20

	syncInterval = 500 * time.Millisecond

	// stallAfter is how long one write may take before others stop waiting
	// for it. It is long because a record in memory would not survive a crash.
	stallAfter = time.Second
)

// Journal is a directory of append-only segment files, which must have only one Journal at a time.
type Journal struct {
	dir        string
	createFile func(path string) (segmentFile, error)
	log        *slog.Logger
	stop       context.CancelFunc // ends the upkeep loop
	done       chan struct{}      // closed once it has ended

	// writeLock is a lock whose wait can time out. Sending takes it, and only its
	// holder writes to the disk. It is taken before mu.
	writeLock chan struct{}

	readBuffer []byte // used only by Drain

	mu         sync.Mutex // never held during I/O
	segments   []*segment // oldest first; only the last can be unsealed
	newest     uint64     // the number of the last segment that was begun
	keptFrom   *Position  // drained records from here on stay on disk; nil keeps none
	held       heldLines
	gathering  *group    // the group that the next record joins; nil if it is to start one
	decoded    int       // how many records the segments have in memory
	writeBegan time.Time // zero unless a write is under way
	syncBegan  time.Time
	fault      error // why the disk is not in use
	dropped    int64
	corrupt    int64
}

// Health is the state of a [Journal].
type Health struct {
	Fault   error // why records are not safe on disk; nil when they are
	Backlog int64 // records on disk that are yet to be drained
	Held    int64 // records that are only in memory
	Dropped int64 // records lost since the journal was opened
	Corrupt int64 // damaged lines passed over since then
}

var (
	errStalled    = errors.New("the disk has stalled")
	errCatchingUp = errors.New("records are still waiting for the disk")
	errClosed     = errors.New("the journal is closed")
)

// Open opens the journal in dir, which is made when first written to.
// What an earlier process left there is drained first.
func Open(dir string, log *slog.Logger) (*Journal, error) {
	return open(dir, log, createSegmentFile)
}

func open(dir string, log *slog.Logger, createFile func(string) (segmentFile, error)) (*Journal, error) {
	segments, err := findSegments(dir)
	if err != nil {
		return nil, fmt.Errorf("open journal: %w", err)
	}
	j := &Journal{
		dir:        dir,
		createFile: createFile,
		log:        log,
		done:       make(chan struct{}),
		writeLock:  make(chan struct{}, 1),
		segments:   segments,
	}
	for _, seg := range segments {
		if err := seg.measure(); err != nil {
			return nil, fmt.Errorf("open journal: %w", err)
		}
		j.newest = seg.number
	}
	var life context.Context
	life, j.stop = context.WithCancel(context.Background())
	go func() {
		defer close(j.done)
		supervise.Run(life, log, "journal upkeep", func() { j.upkeep(life) })
	}()
	return j, nil
}

// Health returns the journal's present state. It never waits for the disk.
func (j *Journal) Health() Health {
	j.mu.Lock()
	defer j.mu.Unlock()
	h := Health{Held: int64(len(j.held.lines)), Dropped: j.dropped, Corrupt: j.corrupt}
	for _, seg := range j.segments {
		h.Backlog += seg.records - seg.drainedRecords
	}
	switch {
	case j.fault != nil:
		h.Fault = j.fault
	case stalled(j.writeBegan), stalled(j.syncBegan):
		h.Fault = errStalled
	case h.Held > 0:
		h.Fault = errCatchingUp
	}
	return h
}

// Close syncs what has not been drained and removes what has. It is an error
// if records are left with nowhere but memory. Close is called once, and not
// during a Drain; records appended afterwards are counted as dropped.
func (j *Journal) Close() error {
	j.stop()
	<-j.done
	j.writeHeld()

	j.writeLock <- struct{}{}
	defer j.unlockWrites()
	j.mu.Lock()
	if seg := j.activeLocked(); seg != nil {
		seg.sealed = true
	}
	var lost error
	if n := len(j.held.lines); n > 0 {
		j.dropped += int64(n)
		lost = errors.Join(fmt.Errorf("%d records were lost: they could not be written to the journal", n), j.fault)
	}
	j.held, j.fault = heldLines{}, errClosed
	j.mu.Unlock()

	err := j.syncSegments()
	return errors.Join(lost, err, j.removeDrained())
}

// snapshot returns the segments that exist now. Their changing fields still
// need the mutex.
func (j *Journal) snapshot() []*segment {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.segments)
}

// Position is a point in a journal. Its JSON is a stored format.
type Position struct {
	Segment uint64 `json:"segment"`
	Offset  int64  `json:"offset"`
}

// End is a position after every record.
var End = Position{Segment: math.MaxUint64}

func (p Position) after(other Position) bool {
	return cmp.Or(cmp.Compare(p.Segment, other.Segment), cmp.Compare(p.Offset, other.Offset)) > 0
}

// Drained returns the position before which every record has been drained, and from which none has.
// It must follow a Drain that succeeded.
func (j *Journal) Drained() Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, seg := range j.segments {
		if !seg.sealed || seg.drained < seg.size {
			return Position{seg.number, seg.drained}
		}
	}
	return Position{Segment: j.newest + 1}
}

// KeepFrom keeps the records from a position on, even once they are drained, and
// has all later ones written after it. Nil keeps none.
func (j *Journal) KeepFrom(from *Position) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.keptFrom = from
	if from != nil && from.Offset > 0 {
		j.newest = max(j.newest, from.Segment)
	} else if from != nil && from.Segment > 0 {
		j.newest = max(j.newest, from.Segment-1)
	}
}
