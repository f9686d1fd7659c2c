package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
)

// Files are polled, which works through the renames of editors and the symlink
// swaps of Kubernetes, where a watch on the file is lost.
const pollEvery = 250 * time.Millisecond

// A wrong configuration is read again at every so many polls, since what it lacks
// may be a file that no good one has named, and that is therefore not polled.
const retryEvery = 8

var errBeingWritten = errors.New("is still being written; it will be loaded once its writer has closed it")

// FileSource is a configuration file, with the files that it names.
type FileSource struct {
	Path      string
	Overrides config.Overrides

	mu      sync.Mutex
	loaded  stamps // as they were for the last Load
	failed  bool   // the last Load did
	writers writers
}

// stamps holds each file's information, or nil for one that can't be found.
type stamps map[string]os.FileInfo

// Load implements Source. It refuses files that are being written.
func (f *FileSource) Load() (*config.Config, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.loaded == nil {
		f.loaded = stamps{f.Path: nil}
	}
	cfg, err := f.readAtRest()
	path := f.beingWritten()
	if path == "" && err == nil && !f.loaded.retaken().equal(f.loaded) && !f.loaded.hasPipe() {
		path = f.Path // its writer was at work during the reading, and has only now finished
	}
	if path != "" {
		cfg, err = nil, fmt.Errorf("%s %w", path, errBeingWritten)
	}
	f.failed = err != nil
	return cfg, err
}

// readAtRest reads the files until none has changed meanwhile. Which they are is known only after a first reading.
func (f *FileSource) readAtRest() (*config.Config, error) {
	const mostReadings = 4
	for range mostReadings {
		before := f.loaded.retaken()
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
func (f *FileSource) beingWritten() (written string) {
	for path := range f.loaded {
		if f.writers.isWriting(path) { // each is asked, since asking begins to watch it
			written = path
		}
	}
	return written
}

// Changed implements Source. It waits for a change to settle, since the first
// half of a file can be a valid configuration too.
func (f *FileSource) Changed(ctx context.Context) bool {
	var last stamps
	for polls := 1; pause(ctx, pollEvery); polls++ {
		f.mu.Lock()
		loaded, failed := f.loaded, f.failed
		f.mu.Unlock()
		now := loaded.retaken()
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

func (f *FileSource) wouldLoad() bool {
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

func (s stamps) retaken() stamps { return stampsOf(slices.Collect(maps.Keys(s))) }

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
