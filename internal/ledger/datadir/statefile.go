package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// StateFile is a file in the data directory that a gateway can rely on while its
// ledger can't be read. The JSON of its value is a stored format.
type StateFile[T any] struct{ Name string }

// envelope is the content of a state file.
type envelope[T any] struct {
	Ledger   string `json:"ledger"`             // the name of the ledger that the value is about
	Marked   bool   `json:"marked,omitempty"`   // its writer kept the marker, so it is outdated if that is missing
	Outdated bool   `json:"outdated,omitempty"` // the marker was once found missing
	Value    T      `json:"value"`
}

// Trust is how far a state file can be relied on.
type Trust int

const (
	// Foreign means that the file was written for another ledger.
	Foreign Trust = iota
	// Outdated means that a release which keeps no state files may have used the directory since.
	Outdated
	// Current means that the directory's last gateway wrote the file.
	Current
)

// Load returns the file's value, or nil if there is no file. It is meant for start-up, before any Save.
func (f StateFile[T]) Load(d *Dir) (*T, Trust, error) {
	content, err := f.read(d)
	switch {
	case content == nil:
		return nil, Foreign, err
	case content.Ledger != d.ledger:
		return &content.Value, Foreign, nil
	case content.Outdated || content.Marked && !d.foundMarker:
		return &content.Value, Outdated, nil
	}
	return &content.Value, Current, nil
}

// Save replaces the file whole, and returns once it is on the disk. Only one Save of a file may run at a time.
func (f StateFile[T]) Save(d *Dir, value T) error {
	return f.write(d, envelope[T]{Ledger: d.ledger, Marked: true, Value: value})
}

// Remove deletes the file, if there is one.
func (f StateFile[T]) Remove(d *Dir) error {
	if err := os.Remove(d.Path(f.Name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f StateFile[T]) read(d *Dir) (*envelope[T], error) {
	text, err := os.ReadFile(d.Path(f.Name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var content envelope[T]
	if err == nil {
		err = json.Unmarshal(text, &content)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", d.Path(f.Name), err)
	}
	return &content, nil
}

func (f StateFile[T]) write(d *Dir, content envelope[T]) error {
	text, err := json.Marshal(content)
	if err == nil {
		err = replace(d.Path(f.Name), text)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", d.Path(f.Name), err)
	}
	return nil
}
