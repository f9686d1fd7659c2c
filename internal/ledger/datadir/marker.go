package datadir

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// The first release keeps no state files, so any that it finds are out of date once
// it has run. A marker shows whether it has. That release removes hours.pending at
// every start, and never ends the file with a newline. So this release always keeps
// the file and ends it with one, and that newline is the marker.
const (
	marker     = "\n"
	onlyMarker = "[]" + marker // the file with no hours in it
)

func (d *Dir) hasMarker() bool {
	text, _ := os.ReadFile(d.Path(PendingHours)) // a file that can't be read proves nothing
	return bytes.HasSuffix(text, []byte(marker))
}

func (d *Dir) hasOnlyMarker() bool {
	text, err := os.ReadFile(d.Path(PendingHours))
	return err == nil && string(text) == onlyMarker
}

// Mark writes the marker, and must follow [Dir.TakePendingHours]. If the marker was
// missing, Mark first labels the state files as outdated, or the new one would vouch for them.
func (d *Dir) Mark() error {
	if !d.foundMarker {
		if err := errors.Join(d.outdate(FactsFile), d.outdate(SpendingFile)); err != nil {
			return err
		}
	}
	d.keepsMarker = true
	if d.hasOnlyMarker() {
		return nil
	}
	return replace(d.Path(PendingHours), []byte(onlyMarker))
}

func (d *Dir) outdate(name string) error {
	file := StateFile[json.RawMessage]{name}
	content, _ := file.read(d) // a file that can't be read is never trusted anyway
	if content == nil || !content.Marked {
		return nil
	}
	content.Outdated = true
	return file.write(d, *content)
}

// ReadPendingHours returns the JSON list of the hours that a gateway left in a data directory.
func ReadPendingHours(path string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(path, PendingHours))
	if errors.Is(err, fs.ErrNotExist) {
		return []byte(onlyMarker), nil
	}
	return text, err
}

// TakePendingHours is [ReadPendingHours], but it also removes the file. So a crash
// can lose those hours, but can never count them twice.
func (d *Dir) TakePendingHours() ([]byte, error) {
	if d.hasOnlyMarker() {
		return []byte(onlyMarker), nil // the file stays, since a full disk could not take it again
	}
	text, err := ReadPendingHours(d.path)
	if removeErr := os.Remove(d.Path(PendingHours)); !errors.Is(removeErr, fs.ErrNotExist) {
		err = errors.Join(err, removeErr)
	}
	return text, err
}

// LeavePendingHours keeps a JSON list of hours for the next start.
func (d *Dir) LeavePendingHours(list []byte) error {
	if d.keepsMarker {
		list = append(list, marker...)
	}
	return replace(d.Path(PendingHours), list)
}
