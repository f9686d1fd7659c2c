package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
)

// The first release keeps no notes, so those that it finds are out of date once it has run. The mark shows
// whether it has: that release removes hours.pending at every start, and never ends the file with a newline.
// So this one always keeps the file, and ends it with one.
const (
	markEnding = "\n"
	bareMark   = "[]" + markEnding // with no hours in it
)

// FactsFile is the note of keys, orders, drains and rules.
const FactsFile = "facts.json"

// readMark must precede any use of the notes and of hours.pending.
func (s *Store) readMark() {
	text, _ := os.ReadFile(filepath.Join(s.site.dataDir, hoursSpillName)) // one that can't be read proves nothing
	s.foundMark = bytes.HasSuffix(text, []byte(markEnding))
}

// putMark first has the notes say so if they are out of date, since the new mark would vouch for them.
func (s *Store) putMark() error {
	if !s.foundMark {
		if err := errors.Join(s.outdate(FactsFile), s.outdate(checkpoints.File)); err != nil {
			return err
		}
	}
	s.keepsMark = true
	path := filepath.Join(s.site.dataDir, hoursSpillName)
	if hasBareMark(path) {
		return nil
	}
	return replaceFile(path, []byte(bareMark))
}

func hasBareMark(path string) bool {
	text, err := os.ReadFile(path)
	return err == nil && string(text) == bareMark
}

func (s *Store) outdate(file string) error {
	note := Note[json.RawMessage]{file}
	if content, _ := note.read(s); content != nil && content.Marked { // one that can't be read is never trusted
		content.Outdated = true
		return note.write(s, *content)
	}
	return nil
}
