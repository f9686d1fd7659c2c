package meter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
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

// Journal keeps records on disk from the end of their request until a ledger
// has them. It is a directory of append-only segment files, which must have one
// Journal at a time.
//
// A record that [Journal.Append] has written survives the death of the process
// at once, and that of the machine within a second. While the disk fails or
// stalls, records wait in bounded memory. [Journal.Drain] delivers each record
// at least once.
type Journal struct {
	dir        string
	createFile func(path string) (segmentFile, error)
	log        *slog.Logger
	stop       context.CancelFunc // ends the upkeep loop
	done       chan struct{}      // closed once it has ended

	// pen is a lock whose wait can time out. Sending takes it, and only its
	// holder writes to the disk.
	pen chan struct{}

	readBuffer []byte // Drain's own

	mu         sync.Mutex // never held during I/O
	segments   []*segment // oldest first; only the last can be unsealed
	newest     uint64     // the number of the last segment that was begun
	keptFrom   *Position  // of drained records; nil keeps none
	held       heldLines
	gathering  *group    // that a record joins; nil if it is to start one
	decoded    int       // records that segments have in memory
	writeBegan time.Time // zero unless a write is under way
	syncBegan  time.Time
	fault      error // why the disk is not in use
	dropped    int64
	corrupt    int64
}

// JournalHealth is the state of a [Journal].
type JournalHealth struct {
	Fault   error // why records are not safe on disk; nil when they are
	Backlog int64 // records on disk that are yet to be drained
	Held    int64 // records that are only in memory
	Dropped int64 // records lost since the journal was opened
	Corrupt int64 // damaged lines passed over since then
}

var (
	errStalled       = errors.New("the disk has stalled")
	errCatchingUp    = errors.New("records are still waiting for the disk")
	errJournalClosed = errors.New("the journal is closed")
)

// OpenJournal opens the journal in dir, which is made when first written to.
// What an earlier process left there is drained first.
func OpenJournal(dir string, log *slog.Logger) (*Journal, error) {
	return openJournal(dir, log, createSegmentFile)
}

func openJournal(dir string, log *slog.Logger, createFile func(string) (segmentFile, error)) (*Journal, error) {
	segments, err := findSegments(dir)
	if err != nil {
		return nil, fmt.Errorf("open journal: %w", err)
	}
	j := &Journal{
		dir:        dir,
		createFile: createFile,
		log:        log,
		done:       make(chan struct{}),
		pen:        make(chan struct{}, 1),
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

// takePen waits its turn for as long as the disk is working.
func (j *Journal) takePen() bool {
	for j.diskWorks() {
		select {
		case j.pen <- struct{}{}: // spares the usual case a timer
		default:
			select {
			case j.pen <- struct{}{}:
			case <-time.After(stallAfter / 4):
				continue
			}
		}
		if j.diskWorks() {
			return true
		}
		j.dropPen() // the write ahead of this one failed
	}
	return false
}

func (j *Journal) dropPen() { <-j.pen }

func (j *Journal) diskWorks() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.fault == nil && !stalled(j.writeBegan)
}

func stalled(began time.Time) bool {
	return !began.IsZero() && time.Since(began) >= stallAfter
}

// write appends whole lines and reports whether it could. The caller has the pen.
func (j *Journal) write(lines []byte, records int, decoded ...*Record) bool {
	j.mu.Lock()
	j.writeBegan = time.Now()
	seg := j.activeLocked()
	fresh := seg == nil
	if fresh {
		seg = newSegment(j.dir, j.newest+1)
	}
	j.mu.Unlock()

	err := j.writeToFile(seg, lines)

	j.mu.Lock()
	defer j.mu.Unlock()
	j.writeBegan, j.fault = time.Time{}, err
	j.newest = max(j.newest, seg.number)
	if fresh && seg.file != nil {
		j.segments = append(j.segments, seg)
	}
	if err == nil {
		seg.size += int64(len(lines))
		seg.records += int64(records)
		if j.decoded < mostDecoded {
			seg.decoded, j.decoded = append(seg.decoded, decoded...), j.decoded+len(decoded)
		}
	}
	// A failed write may have left half a line, which nothing must follow.
	seg.sealed = err != nil || seg.size >= segmentSize
	return err == nil
}

// writeToFile treats a panic as a failure of the disk, so that the pen is given back and the lines are held.
func (j *Journal) writeToFile(seg *segment, lines []byte) (err error) {
	panicked := supervise.Try(j.log, "journal write", func() {
		if seg.file == nil {
			seg.file, err = j.createFile(seg.path)
		}
		if err == nil {
			_, err = seg.file.Write(lines)
		}
	})
	return cmp.Or(panicked, err)
}

func (j *Journal) activeLocked() *segment {
	if n := len(j.segments); n > 0 && !j.segments[n-1].sealed {
		return j.segments[n-1]
	}
	return nil
}

// Health returns the journal's present state. It never waits for the disk.
func (j *Journal) Health() JournalHealth {
	j.mu.Lock()
	defer j.mu.Unlock()
	h := JournalHealth{Held: int64(len(j.held.lines)), Dropped: j.dropped, Corrupt: j.corrupt}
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

	j.pen <- struct{}{}
	defer j.dropPen()
	j.mu.Lock()
	if seg := j.activeLocked(); seg != nil {
		seg.sealed = true
	}
	var lost error
	if n := len(j.held.lines); n > 0 {
		j.dropped += int64(n)
		lost = errors.Join(fmt.Errorf("%d records were lost: they could not be written to the journal", n), j.fault)
	}
	j.held, j.fault = heldLines{}, errJournalClosed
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
