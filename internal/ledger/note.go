package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Note is a file in the data directory that a gateway can go by while its ledger can't be read.
// Its value's JSON is part of the stored format.
type Note[T any] struct{ File string }

// noted is the content of a note's file.
type noted[T any] struct {
	Ledger   string `json:"ledger"`             // that the value is about
	Marked   bool   `json:"marked,omitempty"`   // its writer kept the mark, so without that it is outdated
	Outdated bool   `json:"outdated,omitempty"` // the mark was once found missing
	Value    T      `json:"value"`
}

// Trust is how far a note can be relied on.
type Trust int

const (
	// Foreign is a note that was made for another ledger than the store's.
	Foreign Trust = iota
	// Outdated is a note after which a release that keeps none may have used the data directory.
	Outdated
	// Current is a note of the data directory's last gateway.
	Current
)

// Load returns nil if there is no note. It is for the start, before any Save.
func (n Note[T]) Load(s *Store) (*T, Trust, error) {
	content, err := n.read(s)
	switch {
	case content == nil:
		return nil, Foreign, err
	case content.Ledger != s.site.name():
		return &content.Value, Foreign, nil
	case content.Outdated || content.Marked && !s.foundMark:
		return &content.Value, Outdated, nil
	}
	return &content.Value, Current, nil
}

func (n Note[T]) read(s *Store) (*noted[T], error) {
	text, err := os.ReadFile(n.path(s))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var content noted[T]
	if err == nil {
		err = json.Unmarshal(text, &content)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", n.path(s), err)
	}
	return &content, nil
}

// Save replaces the note whole, and returns once it is on the disk. Only one Save of a note may run at a time.
func (n Note[T]) Save(s *Store, value T) error {
	return n.write(s, noted[T]{Ledger: s.site.name(), Marked: true, Value: value})
}

func (n Note[T]) write(s *Store, content noted[T]) error {
	text, err := json.Marshal(content)
	if err == nil {
		err = replaceFile(n.path(s), text)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", n.path(s), err)
	}
	return nil
}

// Remove deletes the note, if there is one.
func (n Note[T]) Remove(s *Store) error {
	if err := os.Remove(n.path(s)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (n Note[T]) path(s *Store) string { return filepath.Join(s.site.dataDir, n.File) }

// name tells one ledger from another, and has no secret in it.
func (s site) name() string {
	if s.server != nil {
		return s.server.String()
	}
	return databaseName
}

func replaceFile(path string, content []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // Windows and some file systems can't sync a directory
		dir.Close()
	}
	return nil
}
