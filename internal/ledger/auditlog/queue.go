package auditlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// maxPending bounds the memory of the entries that wait for the ledger.
const maxPending = 10_000

// Queue holds a gateway's entries until the ledger takes them. While the ledger
// refuses them, they are also kept in a file of JSON lines, so that a restart loses none.
// Add and Dropped are safe for concurrent use. The other methods belong to one goroutine.
type Queue struct {
	path       string
	fileExists bool
	inFile     int // how many of the oldest entries the file has

	mu      sync.Mutex
	entries []audit.Entry
	dropped int64
}

// OpenQueue returns a queue that starts with the entries that an earlier run left in a file.
// A torn line loses only its own entry.
func OpenQueue(path string) (*Queue, error) {
	q := &Queue{path: path}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return q, nil
	} else if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(text) {
		var entry audit.Entry
		if json.Unmarshal(line, &entry) == nil {
			q.entries = append(q.entries, entry)
		}
	}
	q.fileExists, q.inFile = true, len(q.entries)
	return q, nil
}

// Add queues an entry, or drops it if the queue is full. It does not block.
func (q *Queue) Add(entry audit.Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) >= maxPending {
		q.dropped++
		return
	}
	q.entries = append(q.entries, entry)
}

// Dropped returns how many entries have found the queue full.
func (q *Queue) Dropped() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Pending returns the entries that wait, oldest first. The caller must not change them.
func (q *Queue) Pending() []audit.Entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.entries
}

// Committed forgets the entries that the last call of Pending returned, once the ledger has them.
func (q *Queue) Committed(entries []audit.Entry) {
	q.mu.Lock()
	q.entries = slices.Clone(q.entries[len(entries):])
	q.mu.Unlock()
	q.inFile = 0
	// A file that can't be removed does no harm: its entries are only offered again.
	if q.fileExists && os.Remove(q.path) == nil {
		q.fileExists = false
	}
}

// Spill adds to the file the waiting entries that it lacks.
func (q *Queue) Spill() error {
	waiting := q.Pending()
	if len(waiting) <= q.inFile {
		return nil
	}
	text := []byte{'\n'} // ends any torn line
	for _, entry := range waiting[q.inFile:] {
		text = append(append(text, entry.JSON()...), '\n')
	}
	q.fileExists = true // even a write that fails may leave one
	if err := datadir.Append(q.path, text); err != nil {
		return err
	}
	q.inFile = len(waiting)
	return nil
}
