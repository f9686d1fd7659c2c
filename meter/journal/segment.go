package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sluice-gateway/sluice/meter"
)

const segmentSuffix = ".v1.journal"

// segment is one file of a journal.
type segment struct {
	number uint64
	path   string

	// The holder of the write lock writes to file until the segment is sealed. Upkeep
	// alone syncs it, and then closes it and sets it to nil.
	file   segmentFile
	synced int64

	// Guarded by the journal's mutex.
	sealed                  bool            // nothing more will be written
	size, records           int64           // what has been written
	drained, drainedRecords int64           // the part of those that the ledger holds
	decoded                 []*meter.Record // the records after that part, or some of them
}

func newSegment(dir string, number uint64) *segment {
	return &segment{number: number, path: filepath.Join(dir, fmt.Sprintf("%016d%s", number, segmentSuffix))}
}

// findSegments returns the segments in dir, oldest first and sealed.
func findSegments(dir string) ([]*segment, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var segments []*segment
	for _, entry := range entries {
		digits, ok := strings.CutSuffix(entry.Name(), segmentSuffix)
		if number, err := strconv.ParseUint(digits, 10, 64); ok && err == nil {
			segments = append(segments, &segment{number: number, path: filepath.Join(dir, entry.Name()), sealed: true})
		}
	}
	return segments, nil
}

// measure takes the size of a segment that an earlier process wrote.
func (s *segment) measure() error {
	data, err := os.ReadFile(s.path)
	s.size = int64(len(data))
	for line := range bytes.Lines(data) {
		if len(line) > len(linePrefix) {
			s.records++
		}
	}
	return err
}

// read fills buf from an offset, or as much of it as the file has.
func (s *segment) read(buf []byte, offset int64) ([]byte, error) {
	f, err := os.Open(s.path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	n, err := f.ReadAt(buf, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buf[:n], err
}

// segmentFile is the seam at which tests make the disk fail.
type segmentFile interface {
	io.WriteCloser
	Sync() error
}

func createSegmentFile(path string) (segmentFile, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o640)
	if err != nil {
		return nil, err
	}
	return &newFile{File: f}, nil
}

// newFile is a file whose name is not durable until its first Sync.
type newFile struct {
	*os.File
	nameSynced bool
}

func (f *newFile) Sync() error {
	if !f.nameSynced {
		f.nameSynced = true
		if dir, err := os.Open(filepath.Dir(f.Name())); err == nil {
			_ = dir.Sync() // Windows and some file systems can't sync a directory
			dir.Close()
		}
	}
	return f.File.Sync()
}
