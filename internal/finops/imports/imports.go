// Package imports loads bills, weekly facts, releases and other gateways' records into the ledger.
//
// An import reads and checks all of its input before it writes anything. Importing something again replaces the
// earlier import, so nothing counts twice: a corrected bill for March replaces the first bill for March from the
// same source.
package imports

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// File is one of the files that make up an import.
type File struct {
	Name string
	io.Reader
}

// Files yields the files of an import. Each must be read before the next is asked for.
type Files = iter.Seq2[File, error]

// Options say how to read an import.
type Options struct {
	Sheet sheet.Options
	Bill  BillOptions
	Known Names
}

// Importer loads one kind of file. A fault in one is a [sheet.Error].
type Importer func(context.Context, ledger.Editor, Files, Options) (Summary, error)

// Summary is what an import found and did.
type Summary struct {
	Text     string   `json:"text"` // as in the audit log
	Rows     int      `json:"rows"`
	Imported int      `json:"imported"`
	Skipped  int      `json:"skipped"`
	Notes    []string `json:"notes"`

	files []string
}

func (s *Summary) note(format string, args ...any) {
	s.Notes = append(s.Notes, audit.OneLine(fmt.Sprintf(format, args...)))
}

// conclude completes the summary, and returns its text.
func (s *Summary) conclude(format string, args ...any) string {
	from := s.files[0]
	if len(s.files) > 1 {
		from = counted(len(s.files), "file")
	}
	s.Text = audit.OneLine(fmt.Sprintf("Imported %.200s: %s.", from, fmt.Sprintf(format, args...)))
	s.Skipped, s.Notes = s.Rows-s.Imported, append([]string{}, s.Notes...)
	return s.Text
}

func (s *Summary) eachFile(files Files, read func(io.Reader) error) error {
	for file, err := range files {
		if err != nil {
			return sheet.Unreadable(err)
		}
		s.files = append(s.files, file.Name)
		if err := read(file); err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	if s.Rows == 0 {
		return sheet.Errorf("there are no rows to import in %s", strings.Join(s.files, ", "))
	}
	return nil
}

// eachRow stops at the first row in which read finds a fault.
func (s *Summary) eachRow(files Files, options sheet.Options, read func(*sheet.Row), layouts ...*sheet.Layout) error {
	return s.eachFile(files, func(file io.Reader) error {
		for row, err := range sheet.Rows(file, options, layouts...) {
			if err == nil {
				s.Rows++
				read(row)
				err = row.Err()
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// IsBadInput reports whether an import failed for what was in its files.
func IsBadInput(err error) bool {
	_, bad := errors.AsType[*sheet.Error](err)
	return bad
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
