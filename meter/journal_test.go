package meter

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// disk makes real files that fail on demand.
type disk struct {
	full, syncFails        atomic.Bool
	writeStall, syncStall  chan struct{} // calls wait until these are closed
	written, syncedThrough atomic.Int64
}

type faultyFile struct {
	segmentFile
	disk *disk
}

func (d *disk) create(path string) (segmentFile, error) {
	f, err := createSegmentFile(path)
	return faultyFile{f, d}, err
}

func (f faultyFile) Write(p []byte) (int, error) {
	if f.disk.writeStall != nil {
		<-f.disk.writeStall
	}
	if f.disk.full.Load() {
		n, _ := f.segmentFile.Write(p[:min(len(p)/2, 20)])
		return n, syscall.ENOSPC
	}
	f.disk.written.Add(1)
	return f.segmentFile.Write(p)
}

func (f faultyFile) Sync() error {
	if f.disk.syncStall != nil {
		<-f.disk.syncStall
	}
	if f.disk.syncFails.Load() {
		return syscall.EIO
	}
	f.disk.syncedThrough.Store(f.disk.written.Load())
	return nil
}

// journalTest is a journal on a disk, in a bubble of virtual time.
type journalTest struct {
	*testing.T
	*Journal
}

func withJournal(t *testing.T, test func(j journalTest, d *disk)) {
	synctest.Test(t, func(t *testing.T) {
		d := new(disk)
		j, err := openJournal(t.TempDir(), slog.New(slog.DiscardHandler), d.create)
		if err != nil {
			t.Fatal(err)
		}
		defer func() {
			if !errors.Is(j.Health().Fault, errJournalClosed) {
				if err := j.Close(); err != nil {
					t.Error(err)
				}
			}
		}()
		test(journalTest{t, j}, d)
	})
}

func (j journalTest) add(ids ...string) {
	for _, id := range ids {
		j.Append(&Record{ID: id})
	}
}

func (j journalTest) waitASecond() {
	time.Sleep(time.Second)
	synctest.Wait()
}

func (j journalTest) wantHealth(want JournalHealth) {
	j.Helper()
	got := j.Health()
	if errors.Is(got.Fault, want.Fault) {
		got.Fault = want.Fault
	}
	if got != want {
		j.Errorf("health is %+v, want %+v", got, want)
	}
}

func (j journalTest) wantDrained(want ...string) {
	j.Helper()
	var got idSink
	if err := j.Drain(got.take); err != nil || !slices.Equal(got, want) {
		j.Errorf("drained %q, %v; want %q", got, err, want)
	}
}

// wantOnDisk checks what would be left if the process were killed now.
func (j journalTest) wantOnDisk(want ...string) {
	j.Helper()
	var got idSink
	if err := ReplayJournal(j.dir, got.take); err != nil || !slices.Equal(got, want) {
		j.Errorf("the disk has %q, %v; want %q", got, err, want)
	}
}

type idSink []string

func (s *idSink) take(batch iter.Seq2[*Record, []byte], _ []Outcome) error {
	for r := range batch {
		*s = append(*s, r.ID)
	}
	return nil
}

func TestJournalWritesAtOnceAndSyncsWithinASecond(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		j.add("a", "b")
		j.wantOnDisk("a", "b")
		j.waitASecond()
		if n := d.syncedThrough.Load(); n != 2 {
			j.Errorf("%d writes are synced, want 2", n)
		}
		j.wantHealth(JournalHealth{Backlog: 2})
		j.wantDrained("a", "b")
		j.add("c")
		j.wantDrained("c")
		j.wantHealth(JournalHealth{})
	})
}

func TestJournalKeepsSegmentsUntilTheyAreTaken(t *testing.T) {
	withJournal(t, func(j journalTest, _ *disk) {
		j.Append(&Record{ID: "fills a segment", User: strings.Repeat("x", segmentSize)})
		j.add("b")
		refusal := errors.New("locked")
		if err := j.Drain(func(iter.Seq2[*Record, []byte], []Outcome) error { return refusal }); !errors.Is(err, refusal) {
			j.Errorf("Drain returned %v", err)
		}
		j.waitASecond()
		j.wantOnDisk("fills a segment", "b")

		j.wantDrained("fills a segment", "b")
		j.waitASecond()
		j.wantOnDisk("b")
		if err := j.Close(); err != nil {
			j.Error(err)
		}
		j.wantOnDisk()
	})
}

func TestJournalTakesConcurrentAppendsOnce(t *testing.T) {
	withJournal(t, func(j journalTest, _ *disk) {
		var got idSink
		var writers sync.WaitGroup
		for w := range 8 {
			writers.Go(func() {
				for i := range 200 {
					j.add(fmt.Sprint(w, "-", i))
				}
			})
		}
		err := j.Drain(got.take)
		writers.Wait()
		err = errors.Join(err, j.Drain(got.take))
		slices.Sort(got)
		if all, distinct := len(got), len(slices.Compact(got)); err != nil || all != 1600 || distinct != all {
			j.Errorf("%d records, %d distinct, %v", all, distinct, err)
		}
	})
}

func TestJournalTornAtEveryOffset(t *testing.T) {
	first := appendLine(nil, &Record{ID: "a"})
	both := appendLine(slices.Clone(first), &Record{ID: "b"})
	for cut := range len(both) + 1 {
		var want idSink
		var wantCorrupt int64
		start := 0
		for i, end := range []int{len(first), len(both)} {
			if cut >= end-1 { // all but the newline is enough
				want = append(want, string(rune('a'+i)))
			} else if cut > start {
				wantCorrupt++
			}
			start = end
		}
		var got idSink
		if _, corrupt, err := deliver(both[:cut], nil, got.take); err != nil || corrupt != wantCorrupt || !slices.Equal(got, want) {
			t.Fatalf("cut at %d: %q and %d corrupt, %v; want %q and %d", cut, got, corrupt, err, want, wantCorrupt)
		}
	}
}

func TestJournalReopensAfterDamage(t *testing.T) {
	var data []byte
	for _, id := range []string{"a", "flipped", "c", "torn"} {
		data = appendLine(data, &Record{ID: id})
	}
	data = bytes.Replace(data[:len(data)-100], []byte("flipped"), []byte("flopped"), 1)
	dir := t.TempDir()
	if err := os.WriteFile(newSegment(dir, 7).path, data, 0o600); err != nil {
		t.Fatal(err)
	}

	journal, err := OpenJournal(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	j := journalTest{t, journal}
	j.add("after")
	j.wantDrained("a", "c", "after")
	j.wantHealth(JournalHealth{Corrupt: 2})
	if err := j.Close(); err != nil {
		t.Error(err)
	}
	j.wantOnDisk()
}

func TestJournalRidesOutAFullDisk(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		j.add("a")
		d.full.Store(true)
		j.add("b", "c")
		j.waitASecond()
		j.wantHealth(JournalHealth{Fault: syscall.ENOSPC, Backlog: 1, Held: 2})

		d.full.Store(false)
		j.waitASecond()
		j.add("d")
		j.wantHealth(JournalHealth{Backlog: 4})
		j.wantOnDisk("a", "b", "c", "d")
		j.wantDrained("a", "b", "c", "d")
	})
}

func TestJournalDrainsMemoryWhileTheDiskIsFull(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		d.full.Store(true)
		j.add("a")
		j.wantDrained("a")
		j.waitASecond()
		j.wantHealth(JournalHealth{Fault: syscall.ENOSPC})

		d.full.Store(false)
		j.waitASecond()
		j.wantHealth(JournalHealth{})
	})
}

func TestJournalCountsWhatItCannotKeep(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		d.full.Store(true)
		j.add("a")
		j.mu.Lock()
		j.held.bytes = maxHeld // as if tens of thousands had followed
		j.mu.Unlock()
		j.add("b", "c")
		j.wantHealth(JournalHealth{Fault: syscall.ENOSPC, Held: 1, Dropped: 2})

		if err := j.Close(); !errors.Is(err, syscall.ENOSPC) {
			j.Errorf("Close returned %v", err)
		}
		j.add("d")
		j.wantHealth(JournalHealth{Fault: errJournalClosed, Dropped: 4})
	})
}

func TestJournalGoesOnPastAStalledWrite(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		d.writeStall = make(chan struct{})
		go j.add("stuck")
		synctest.Wait()
		j.add("b")
		before := time.Now()
		j.add("c")
		if waited := time.Since(before); waited != 0 {
			j.Errorf("waited %v for a disk already known to have stalled", waited)
		}
		j.wantHealth(JournalHealth{Fault: errStalled, Held: 2})

		close(d.writeStall)
		j.waitASecond()
		j.wantHealth(JournalHealth{Backlog: 3})
		j.wantOnDisk("stuck", "b", "c")
	})
}

func TestJournalReleasesThoseWhoShareAStalledWrite(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		j.pen <- struct{}{} // so that the three gather
		var returned atomic.Int32
		for _, id := range []string{"leader", "b", "c"} {
			go func() { j.add(id); returned.Add(1) }()
			synctest.Wait()
		}
		d.writeStall = make(chan struct{})
		j.dropPen()
		if synctest.Wait(); returned.Load() != 0 {
			j.Error("an Append returned before its record was anywhere")
		}
		j.waitASecond()
		if j.wantHealth(JournalHealth{Fault: errStalled, Held: 3}); returned.Load() != 2 {
			j.Errorf("%d calls have returned, want all but the one that writes", returned.Load())
		}
		j.wantDrained("leader", "b", "c")
		close(d.writeStall)
		if j.waitASecond(); returned.Load() != 3 {
			j.Error("the write has ended, and its caller still waits")
		}
	})
}

func TestJournalTakesRecordsThatGatherInOneWrite(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		j.pen <- struct{}{}
		for _, id := range []string{"a", "b", "c"} {
			go j.add(id)
			synctest.Wait()
		}
		j.dropPen()
		if synctest.Wait(); d.written.Load() != 1 {
			j.Errorf("there were %d writes", d.written.Load())
		}
		j.wantOnDisk("a", "b", "c")
		j.wantDrained("a", "b", "c")
	})
}

func TestJournalReportsTroubleSyncing(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		d.syncStall = make(chan struct{})
		j.add("a")
		j.waitASecond()
		j.waitASecond()
		j.add("b")
		j.wantHealth(JournalHealth{Fault: errStalled, Backlog: 2})

		d.syncFails.Store(true)
		close(d.syncStall)
		j.waitASecond()
		j.wantHealth(JournalHealth{Fault: syscall.EIO, Backlog: 2})

		d.syncFails.Store(false)
		j.waitASecond()
		j.wantHealth(JournalHealth{Backlog: 2})
		j.wantDrained("a", "b")
	})
}

func TestJournalSurvivesItsDirectoryBeingRemoved(t *testing.T) {
	withJournal(t, func(j journalTest, _ *disk) {
		j.add("a")
		if err := os.RemoveAll(j.dir); err != nil {
			j.Fatal(err)
		}
		j.wantDrained()
		j.add("b")
		j.waitASecond()
		j.wantDrained("b")
		j.wantHealth(JournalHealth{Dropped: 1})
	})
}
