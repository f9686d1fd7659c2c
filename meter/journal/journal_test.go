package journal

import (
	"bytes"
	"errors"
	"fmt"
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

	"go.uber.org/goleak"

	"github.com/sluice-gateway/sluice/meter"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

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
		j, err := open(t.TempDir(), slog.New(slog.DiscardHandler), d.create)
		if err != nil {
			t.Fatal(err)
		}
		defer func() {
			if !errors.Is(j.Health().Fault, errClosed) {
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
		j.Append(&meter.Record{ID: id})
	}
}

func (j journalTest) waitASecond() {
	time.Sleep(time.Second)
	synctest.Wait()
}

func (j journalTest) wantHealth(want Health) {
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
	if err := Replay(j.dir, got.take); err != nil || !slices.Equal(got, want) {
		j.Errorf("the disk has %q, %v; want %q", got, err, want)
	}
}

type idSink []string

func (s *idSink) take(batch Batch, _ []meter.Outcome) error {
	for r := range batch {
		*s = append(*s, r.ID)
	}
	return nil
}

func TestWritesAtOnceAndSyncsWithinASecond(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		j.add("a", "b")
		j.wantOnDisk("a", "b")
		j.waitASecond()
		if n := d.syncedThrough.Load(); n != 2 {
			j.Errorf("%d writes are synced, want 2", n)
		}
		j.wantHealth(Health{Backlog: 2})
		j.wantDrained("a", "b")
		j.add("c")
		j.wantDrained("c")
		j.wantHealth(Health{})
	})
}

func TestKeepsSegmentsUntilTheyAreTaken(t *testing.T) {
	withJournal(t, func(j journalTest, _ *disk) {
		j.Append(&meter.Record{ID: "fills a segment", User: strings.Repeat("x", segmentSize)})
		j.add("b")
		refusal := errors.New("locked")
		if err := j.Drain(func(Batch, []meter.Outcome) error { return refusal }); !errors.Is(err, refusal) {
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

func TestTakesConcurrentAppendsOnce(t *testing.T) {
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

func TestTornAtEveryOffset(t *testing.T) {
	first := appendLine(nil, &meter.Record{ID: "a"})
	both := appendLine(slices.Clone(first), &meter.Record{ID: "b"})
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

func TestReopensAfterDamage(t *testing.T) {
	var data []byte
	for _, id := range []string{"a", "flipped", "c", "torn"} {
		data = appendLine(data, &meter.Record{ID: id})
	}
	data = bytes.Replace(data[:len(data)-100], []byte("flipped"), []byte("flopped"), 1)
	dir := t.TempDir()
	if err := os.WriteFile(newSegment(dir, 7).path, data, 0o600); err != nil {
		t.Fatal(err)
	}

	opened, err := Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	j := journalTest{t, opened}
	j.add("after")
	j.wantDrained("a", "c", "after")
	j.wantHealth(Health{Corrupt: 2})
	if err := j.Close(); err != nil {
		t.Error(err)
	}
	j.wantOnDisk()
}

func TestRidesOutAFullDisk(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		j.add("a")
		d.full.Store(true)
		j.add("b", "c")
		j.waitASecond()
		j.wantHealth(Health{Fault: syscall.ENOSPC, Backlog: 1, Held: 2})

		d.full.Store(false)
		j.waitASecond()
		j.add("d")
		j.wantHealth(Health{Backlog: 4})
		j.wantOnDisk("a", "b", "c", "d")
		j.wantDrained("a", "b", "c", "d")
	})
}

func TestDrainsMemoryWhileTheDiskIsFull(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		d.full.Store(true)
		j.add("a")
		j.wantDrained("a")
		j.waitASecond()
		j.wantHealth(Health{Fault: syscall.ENOSPC})

		d.full.Store(false)
		j.waitASecond()
		j.wantHealth(Health{})
	})
}

func TestCountsWhatItCannotKeep(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		d.full.Store(true)
		j.add("a")
		j.mu.Lock()
		j.held.bytes = maxHeld // as if tens of thousands had followed
		j.mu.Unlock()
		j.add("b", "c")
		j.wantHealth(Health{Fault: syscall.ENOSPC, Held: 1, Dropped: 2})

		if err := j.Close(); !errors.Is(err, syscall.ENOSPC) {
			j.Errorf("Close returned %v", err)
		}
		j.add("d")
		j.wantHealth(Health{Fault: errClosed, Dropped: 4})
	})
}

func TestGoesOnPastAStalledWrite(t *testing.T) {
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
		j.wantHealth(Health{Fault: errStalled, Held: 2})

		close(d.writeStall)
		j.waitASecond()
		j.wantHealth(Health{Backlog: 3})
		j.wantOnDisk("stuck", "b", "c")
	})
}

func TestReleasesThoseWhoShareAStalledWrite(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		j.writeLock <- struct{}{} // so that the three gather
		var returned atomic.Int32
		for _, id := range []string{"leader", "b", "c"} {
			go func() { j.add(id); returned.Add(1) }()
			synctest.Wait()
		}
		d.writeStall = make(chan struct{})
		j.unlockWrites()
		synctest.Wait()
		if returned.Load() != 0 {
			j.Error("an Append returned before its record was anywhere")
		}
		j.waitASecond()
		j.wantHealth(Health{Fault: errStalled, Held: 3})
		if returned.Load() != 2 {
			j.Errorf("%d calls have returned, want all but the one that writes", returned.Load())
		}
		j.wantDrained("leader", "b", "c")
		close(d.writeStall)
		j.waitASecond()
		if returned.Load() != 3 {
			j.Error("the write has ended, and its caller still waits")
		}
	})
}

func TestTakesRecordsThatGatherInOneWrite(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		j.writeLock <- struct{}{}
		for _, id := range []string{"a", "b", "c"} {
			go j.add(id)
			synctest.Wait()
		}
		j.unlockWrites()
		synctest.Wait()
		if d.written.Load() != 1 {
			j.Errorf("there were %d writes", d.written.Load())
		}
		j.wantOnDisk("a", "b", "c")
		j.wantDrained("a", "b", "c")
	})
}

func TestReportsTroubleSyncing(t *testing.T) {
	withJournal(t, func(j journalTest, d *disk) {
		d.syncStall = make(chan struct{})
		j.add("a")
		j.waitASecond()
		j.waitASecond()
		j.add("b")
		j.wantHealth(Health{Fault: errStalled, Backlog: 2})

		d.syncFails.Store(true)
		close(d.syncStall)
		j.waitASecond()
		j.wantHealth(Health{Fault: syscall.EIO, Backlog: 2})

		d.syncFails.Store(false)
		j.waitASecond()
		j.wantHealth(Health{Backlog: 2})
		j.wantDrained("a", "b")
	})
}

func TestSurvivesItsDirectoryBeingRemoved(t *testing.T) {
	withJournal(t, func(j journalTest, _ *disk) {
		j.add("a")
		if err := os.RemoveAll(j.dir); err != nil {
			j.Fatal(err)
		}
		j.wantDrained()
		j.add("b")
		j.waitASecond()
		j.wantDrained("b")
		j.wantHealth(Health{Dropped: 1})
	})
}

func TestEncodingALineDoesNotAllocate(t *testing.T) {
	text, err := os.ReadFile("../testdata/record.json")
	if err != nil {
		t.Fatal(err)
	}
	r, buf := new(meter.Record), make([]byte, 0, 4096)
	if err := r.UnmarshalJSON(text); err != nil {
		t.Fatal(err)
	}
	r.User = "é\xff\n"
	if n := testing.AllocsPerRun(10, func() { appendLine(buf, r) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
