package server

import (
	"context"
	"maps"
	"os"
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

// FileSource is a configuration file, with the files that it names.
type FileSource struct {
	Path      string
	Overrides config.Overrides

	mu     sync.Mutex
	loaded stamps // as they were for the last Load
	failed bool   // the last Load did
}

// stamps holds each file's information, or nil for one that can't be found.
type stamps map[string]os.FileInfo

// Load implements Source.
func (f *FileSource) Load() (*config.Config, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.loaded == nil {
		f.loaded = stamps{f.Path: nil}
	}
	// Stamped before reading, so that a change in between is not missed.
	before := f.loaded.retaken()
	f.loaded = before
	cfg, err := config.Load(f.Path, f.Overrides)
	if f.failed = err != nil; f.failed {
		return nil, err
	}
	f.loaded = stamps{}
	for _, path := range cfg.Files {
		info, known := before[path]
		if !known {
			info, _ = os.Stat(path)
		}
		f.loaded[path] = info
	}
	return cfg, nil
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
		if failed && polls%retryEvery == 0 && now.equal(loaded) {
			if _, err := config.Load(f.Path, f.Overrides); err == nil {
				return true
			}
		}
		last = now
	}
	return false
}

func (s stamps) retaken() stamps {
	now := stamps{}
	for path := range s {
		now[path], _ = os.Stat(path)
	}
	return now
}

func (s stamps) equal(other stamps) bool {
	return maps.EqualFunc(s, other, func(a, b os.FileInfo) bool {
		if a == nil || b == nil {
			return a == nil && b == nil
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
	})
}
