package sheet

import (
	"errors"
	"os"
)

// Spool is a temporary file, which goes when it is closed.
type Spool struct{ *os.File }

// NewSpool returns an empty Spool.
func NewSpool() (Spool, error) {
	file, err := os.CreateTemp("", "sluice-import-*")
	return Spool{file}, err
}

// Close closes and removes the file.
func (s Spool) Close() error { return errors.Join(s.File.Close(), os.Remove(s.Name())) }
