package journal

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

// upkeep does the journal's slow work, off the requests' goroutines.
func (j *Journal) upkeep(ctx context.Context) {
	tick := time.NewTicker(syncInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		j.writeHeld()
		if err := j.syncSegments(); err != nil {
			j.abandonActive(err)
		}
		// A segment that can't be removed loses nothing, and is tried again.
		_ = j.removeDrained()
	}
}

// writeHeld moves held records to the disk, and so finds out when it has
// recovered. If the ledger has taken them all, an empty line is the probe.
func (j *Journal) writeHeld() {
	for {
		j.mu.Lock()
		lines, end := j.held.oldest()
		idle := len(lines) == 0 && j.fault == nil
		j.mu.Unlock()
		if idle {
			return
		}

		data := append(slices.Concat(lines...), '\n')
		j.writeLock <- struct{}{}
		written := j.write(data, len(lines))
		j.unlockWrites()
		if !written {
			return
		}
		j.mu.Lock()
		j.held.release(end)
		j.mu.Unlock()
	}
}

// syncSegments makes what has been written durable, and closes sealed files.
func (j *Journal) syncSegments() (err error) {
	for _, seg := range j.snapshot() {
		if seg.file == nil {
			continue
		}
		j.mu.Lock()
		size, sealed := seg.size, seg.sealed
		needed := size > max(seg.synced, seg.drained)
		j.syncBegan = time.Now()
		j.mu.Unlock()

		if needed {
			err = errors.Join(err, seg.file.Sync())
			seg.synced = size
		}
		if sealed {
			err = errors.Join(err, seg.file.Close())
			seg.file = nil
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.syncBegan = time.Time{}
	return err
}

// abandonActive stops writing to a file that can't be trusted any more.
func (j *Journal) abandonActive(fault error) {
	j.writeLock <- struct{}{}
	defer j.unlockWrites()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.fault = fault
	if seg := j.activeLocked(); seg != nil {
		seg.sealed = true
	}
}

// removeDrained deletes the closed segments that the ledger holds whole, unless they are to be kept.
func (j *Journal) removeDrained() (err error) {
	for _, seg := range j.snapshot() {
		j.mu.Lock()
		finished := seg.file == nil && seg.drained == seg.size && (j.keptFrom == nil || !Position{seg.number, seg.size}.after(*j.keptFrom))
		j.mu.Unlock()
		if !finished {
			continue
		}
		if removeErr := os.Remove(seg.path); removeErr != nil && !errors.Is(removeErr, fs.ErrNotExist) {
			err = errors.Join(err, removeErr)
			continue
		}
		j.mu.Lock()
		j.segments = slices.DeleteFunc(j.segments, func(s *segment) bool { return s == seg })
		j.mu.Unlock()
	}
	return err
}
