// Package sheet reads tables as people save them, and writes them for programs.
//
// A table is read in one pass. How it writes numbers and dates is learned from
// its cells: a row that could be read two ways waits until a later row settles
// the matter, and is refused if none does. Nothing is guessed.
package sheet

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"time"
)

// maxWaiting bounds the rows that are held in memory behind an ambiguous one.
const maxWaiting = 100_000

// Kind is what a column holds.
type Kind uint8

// The kinds of column.
const (
	Text    Kind = iota
	Number       // written with nine exact decimal places
	Whole        // an integer
	Time         // a date, with or without a time of day
	Boolean      // only written, never read
)

// Column is a column by its name, which a header may spell in any case and spacing.
type Column struct {
	Name     string
	Kind     Kind
	Optional bool
}

// Layout is the columns of one form of table. A file may have others too.
type Layout struct {
	Name    string
	Columns []Column
	UTC     bool // times without an offset are in UTC, whatever the options say
}

// Options give the formats that a file's own cells may not show.
type Options struct {
	DateOrder DateOrder
	Decimal   DecimalMark
	Zone      *time.Location // of times without an offset; nil is UTC
	Now       time.Time      // says which years are recent; zero means the system's time
}

// Error is a fault in a file. Its message says where, and what would be right.
type Error struct{ message string }

func (e *Error) Error() string { return e.message }

// Errorf returns an [Error].
func Errorf(format string, args ...any) error { return &Error{fmt.Sprintf(format, args...)} }

// source gives a file's rows below its header, and then io.EOF.
type source interface {
	next() (line int, cells []string, err error)
	io.Closer
}

// table is the state of one reading.
type table struct {
	*header
	Options
	source

	// pointIsLikely says that 1.200 is a fraction unless another cell shows otherwise.
	pointIsLikely bool
	begun         bool // a row has been seen
}

// Rows yields the rows of a CSV, TSV or Parquet file, gzipped or not, by the
// first layout that its header fits. It passes over titles, empty rows and
// totals. An error ends the sequence.
func Rows(file io.Reader, options Options, layouts ...*Layout) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		t, err := open(file, options, layouts)
		if err != nil {
			yield(nil, err)
			return
		}
		defer t.Close()
		var waiting []*Row
		for {
			row, err := t.nextRow()
			ended := errors.Is(err, io.EOF)
			if err != nil && !ended {
				yield(nil, err)
				return
			}
			if !ended {
				row.learnFormats()
				waiting = append(waiting, row)
			}
			for len(waiting) > 0 && (ended || len(waiting) > maxWaiting || !waiting[0].ambiguous()) {
				if !yield(waiting[0], nil) {
					return
				}
				waiting = waiting[1:]
			}
			if ended {
				return
			}
		}
	}
}

func (t *table) nextRow() (*Row, error) {
	for {
		line, cells, err := t.next()
		if err != nil {
			return nil, err
		}
		row := &Row{table: t, Line: line, cells: t.pick(cells)}
		if t.isDecoration(row, cells) {
			continue
		}
		t.begun = true
		return row, t.checkWidth(line, cells)
	}
}

// Spool is a temporary file that is removed when it is closed.
type Spool struct{ *os.File }

// NewSpool returns an empty Spool.
func NewSpool() (Spool, error) {
	file, err := os.CreateTemp("", "sluice-import-*")
	return Spool{file}, err
}

// Close closes and removes the file.
func (s Spool) Close() error { return errors.Join(s.File.Close(), os.Remove(s.Name())) }
