package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Note is a file in the data directory that lets a gateway start safely while its ledger can't be read.
// Its value's JSON is part of the stored format.
type Note[T any] struct{ File string }

// noted is the content of a note's file.
type noted[T any] struct {
	Ledger string `json:"ledger"` // that the value is about
	Value  T      `json:"value"`
}

// Load returns nil if there is no note. Own is false if it was made for another ledger than the store's.
func (n Note[T]) Load(s *Store) (value *T, own bool, err error) {
	text, err := os.ReadFile(n.path(s))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	var content noted[T]
	if err == nil {
		err = json.Unmarshal(text, &content)
	}
	if err != nil {
		return nil, false, fmt.Errorf("read %s: %w", n.path(s), err)
	}
	return &content.Value, content.Ledger == s.site.name(), nil
}

// Save replaces the note whole, and returns once it is on the disk. Only one Save of a note may run at a time.
func (n Note[T]) Save(s *Store, value T) error {
	text, err := json.Marshal(noted[T]{s.site.name(), value})
	if err == nil {
		err = replaceFile(n.path(s), text)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", n.path(s), err)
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
