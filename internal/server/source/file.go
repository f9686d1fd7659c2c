// Package source supplies a server with its configuration, and notices when that
// changes. It comes either from a file or from the models that backends list.
//
// A source never returns a configuration from a file that it can tell is only
// partly written, because the first half of a file is often valid by itself.
package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
)

// PollEvery is how often files are checked for a change. Polling works through the
// renames of editors and the symlink swaps of Kubernetes, which would break a watch.
const PollEvery = 250 * time.Millisecond

// retryEvery is the number of polls between attempts to load a configuration that was
// refused. It may have failed for want of a new file, which is not being polled yet.
const retryEvery = 8

// ErrBeingWritten means that some process still has a configuration file open for writing.
var ErrBeingWritten = errors.New("is still being written; it will be loaded once its writer has closed it")

// File is a configuration file, with the files that it names.
type File struct {
	Path      string
	Overrides config.Overrides

	mu      sync.Mutex
	loaded  stamps // the files as the last Load found them
	failed  bool   // whether the last Load failed
	writers writers
}

// stamps holds each file's information, or nil for one that can't be found.
type stamps map[string]os.FileInfo

// Load reads the configuration. It refuses files that are being written.
func (f *File) Load() (*config.Config, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.loaded == nil {
		f.loaded = stamps{f.Path: nil}
	}
	cfg, err := f.readUntilStable()
	path := f.beingWritten()
	if path == "" && err == nil && !f.loaded.refreshed().equal(f.loaded) && !f.loaded.hasPipe() {
		path = f.Path // its writer was at work during the reading, and has only now finished
	}
	if path != "" {
		cfg, err = nil, fmt.Errorf("%s %w", path, ErrBeingWritten)
	}
	f.failed = err != nil
	return cfg, err
}

// readUntilStable reads the files again until none has changed during the reading.
// Only a first reading shows which files the configuration names.
func (f *File) readUntilStable() (*config.Config, error) {
	const mostReadings = 4
	for range mostReadings {
		before := f.loaded.refreshed()
		f.loaded = before
		cfg, err := config.Load(f.Path, f.Overrides)
		if err != nil {
			return nil, err
		}
		f.loaded = stampsOf(cfg.Files)
		maps.DeleteFunc(before, func(path string, _ os.FileInfo) bool { return !slices.Contains(cfg.Files, path) })
		// A pipe can be read only once.
		if f.loaded.equal(before) || f.loaded.hasPipe() {
			return cfg, nil
		}
	}
	return nil, fmt.Errorf("%s or a file that it names keeps changing while it is read", f.Path)
}

// beingWritten returns one of the files that some process is writing, or "".
func (f *File) beingWritten() (written string) {
	for path := range f.loaded {
		if f.writers.isWriting(path) { // there is no early return, because asking about a file starts to watch it
			written = path
		}
	}
	return written
}

// Changed waits until the files have changed and then stayed the same for one poll.
// It reports false if ctx ends first.
func (f *File) Changed(ctx context.Context) bool {
	var last stamps
	for polls := 1; clock.Sleep(ctx, PollEvery); polls++ {
		f.mu.Lock()
		loaded, failed := f.loaded, f.failed
		f.mu.Unlock()
		now := loaded.refreshed()
		if !now.equal(loaded) && now.equal(last) {
			return true
		}
		if failed && polls%retryEvery == 0 && now.equal(loaded) && f.wouldLoad() {
			return true
		}
		last = now
	}
	return false
}

func (f *File) wouldLoad() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := config.Load(f.Path, f.Overrides)
	return err == nil && f.beingWritten() == ""
}

func stampsOf(paths []string) stamps {
	s := stamps{}
	for _, path := range paths {
		s[path], _ = os.Stat(path)
	}
	return s
}

func (s stamps) refreshed() stamps { return stampsOf(slices.Collect(maps.Keys(s))) }

func (s stamps) hasPipe() bool {
	for _, info := range s {
		if info != nil && !info.Mode().IsRegular() {
			return true
		}
	}
	return false
}

func (s stamps) equal(other stamps) bool {
	return maps.EqualFunc(s, other, func(a, b os.FileInfo) bool {
		if a == nil || b == nil {
			return a == nil && b == nil
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
	})
}
