package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// spill is a file of JSON lines that keeps audit entries while the ledger
// refuses them, so that a restart in that time loses none.
type spill struct {
	path    string
	entries int // how many of the first that wait are in the file
	exists  bool
}

// load returns what an earlier run left. A torn line costs only itself.
func (s *spill) load() ([]audit.Entry, error) {
	text, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var entries []audit.Entry
	for line := range bytes.Lines(text) {
		var entry audit.Entry
		if json.Unmarshal(line, &entry) == nil {
			entries = append(entries, entry)
		}
	}
	s.entries, s.exists = len(entries), true
	return entries, nil
}

// keep adds those of the waiting entries that the file lacks.
func (s *spill) keep(waiting []audit.Entry) error {
	if len(waiting) <= s.entries {
		return nil
	}
	text := []byte{'\n'} // ends a torn line
	for _, entry := range waiting[s.entries:] {
		text = append(append(text, entry.JSON()...), '\n')
	}
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	s.exists = true
	_, err = file.Write(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		s.entries = len(waiting)
	}
	return err
}

// clear is for when the ledger has all that is in the file. If the file stays,
// its entries are only offered again.
func (s *spill) clear() {
	s.entries, s.exists = 0, s.exists && os.Remove(s.path) != nil
}
