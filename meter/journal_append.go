package meter

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/process/convoy"
)

// mostDecoded bounds the records that wait for Drain in memory too: 12 MiB of plain ones, and more with tags.
const mostDecoded = 1 << 14

// group is the records that one write takes to the disk. The first to come
// leads it, and the others wait for that write.
type group struct {
	lines   []byte
	records int
	decoded []*Record
	settled chan struct{} // made by the first to wait
}

var groups = sync.Pool{New: func() any { return new(group) }}

// Append writes the record before it returns, and keeps no reference to it. If
// the disk can't take it, it is held in memory or counted as dropped. Only the
// one call whose write has stalled waits for as long as the disk does.
func (j *Journal) Append(r *Record) {
	g, settled := j.gather(r)
	if g == nil {
		<-settled
		return
	}
	convoy.Join() // the requests that are ending too can share the write
	j.lead(g)
	clear(g.decoded)
	*g = group{lines: g.lines[:0], decoded: g.decoded[:0]}
	groups.Put(g)
}

// gather adds a record to a group. It returns the group if the caller is to
// lead it, and otherwise what to wait for.
func (j *Journal) gather(r *Record) (lead *group, settled <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if g := j.gathering; g != nil {
		if g.add(r); g.settled == nil {
			g.settled = make(chan struct{})
		}
		return nil, g.settled
	}
	g := groups.Get().(*group)
	g.add(r)
	j.gathering = g
	return g, nil
}

func (g *group) add(r *Record) {
	start := len(g.lines)
	g.lines, g.records = appendLine(g.lines, r), g.records+1
	if decoded := asDecoded(r, g.lines[start:]); decoded != nil {
		g.decoded = append(g.decoded, decoded)
	}
}

// lead closes the group, and returns once it is on the disk or in memory.
func (j *Journal) lead(g *group) {
	hasPen := j.takePen()
	j.mu.Lock()
	j.gathering = nil
	j.mu.Unlock()

	var stall *time.Timer
	if hasPen && g.settled != nil {
		stall = time.AfterFunc(stallAfter, func() { j.hold(g.lines); close(g.settled) })
	}
	written := hasPen && j.write(g.lines, g.records, g.decoded...)
	if hasPen {
		j.dropPen()
	}
	if stall != nil && !stall.Stop() {
		<-g.settled
		return
	}
	if !written {
		j.hold(g.lines)
	}
	if g.settled != nil {
		close(g.settled)
	}
}

func (j *Journal) hold(lines []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for line := range bytes.Lines(lines) {
		if errors.Is(j.fault, errJournalClosed) || !j.held.add(line) {
			j.dropped++
		}
	}
}

var spareRecords = sync.Pool{New: func() any { return new(Record) }}

// asDecoded returns a copy of r as its line would read back, which saves Drain
// the reading. It returns nil if the line may have mended text that was not UTF-8.
func asDecoded(r *Record, line []byte) *Record {
	if r.ID == "" || bytes.Contains(line, []byte("\uFFFD")) {
		return nil
	}
	d := spareRecords.Get().(*Record)
	*d = *r
	d.Time, d.Tags, d.Standardized, d.Degraded = r.Time.UTC(), slices.Clone(r.Tags), slices.Clone(r.Standardized), slices.Clone(r.Degraded)
	if d.CacheSource == Unknown {
		d.Tokens.Cached = 0
	}
	return d
}

func recycle(records []*Record) {
	for _, r := range records {
		spareRecords.Put(r)
	}
}
