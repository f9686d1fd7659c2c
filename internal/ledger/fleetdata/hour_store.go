package fleetdata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ledger/timeline"
)

// ReplicaHours has each replica's hours, with its backend as the id.
var ReplicaHours = timeline.NewTable[ReplicaHour]("replica_hour")

func (h ReplicaHour) entry() timeline.Entry[ReplicaHour] {
	return timeline.Entry[ReplicaHour]{Span: timeline.At(h.Start, h.Start.Add(time.Hour)), ID: h.Backend, Value: h}
}

// HourQueue holds the parts of hours that have yet to be added to the ledger. It holds
// differences and not totals, so nothing has to be read before a gateway starts.
// The zero value is an empty queue. It is safe for concurrent use.
type HourQueue struct {
	mu    sync.Mutex
	parts []ReplicaHour   // at most one for each hour and backend
	index map[hourKey]int // into parts
	err   error           // of the last flush
}

type hourKey struct {
	start   int64
	backend string
}

// Add queues parts of hours, given in the order of time. It does not block.
func (q *HourQueue) Add(parts []ReplicaHour) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.addLocked(parts)
}

func (q *HourQueue) addLocked(parts []ReplicaHour) {
	if q.index == nil {
		q.index = map[hourKey]int{}
	}
	for _, part := range parts {
		key := hourKey{sqldb.Nanos(part.Start), part.Backend}
		if i, ok := q.index[key]; ok {
			q.parts[i] = q.parts[i].Plus(part)
		} else {
			q.index[key] = len(q.parts)
			q.parts = append(q.parts, part)
		}
	}
}

// Flush adds all that waits to the ledger in one transaction, or else keeps it.
// In a shared ledger it leaves out time that another gateway has covered.
// A gateway that is alone counts all its time, even if its clock has been put back.
func (q *HourQueue) Flush(ctx context.Context, db *sqldb.DB, shared bool) {
	q.mu.Lock()
	taken := q.parts
	q.parts, q.index = nil, nil
	q.mu.Unlock()
	if len(taken) == 0 {
		return
	}
	err := errors.New("the write panicked") // replaced if the write returns
	defer func() { q.flushed(taken, err) }()
	err = db.Write(ctx, func(tx *sqldb.Tx) error { return addToHours(ctx, tx, taken, shared) })
}

// flushed puts back the parts that a flush could not store.
func (q *HourQueue) flushed(taken []ReplicaHour, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = err
	if err != nil {
		later := q.parts
		q.parts, q.index = nil, nil
		q.addLocked(append(taken, later...))
	}
}

// Err returns the error of the last flush.
func (q *HourQueue) Err() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.err
}

// Resume queues what the last run left in the data directory.
func (q *HourQueue) Resume(dir *datadir.Dir) error {
	text, err := dir.TakePendingHours()
	if err != nil {
		return err
	}
	var parts []ReplicaHour
	if err := json.Unmarshal(text, &parts); err != nil {
		return err
	}
	q.Add(parts)
	return nil
}

// Leave writes what still waits to the data directory, for the next start.
func (q *HourQueue) Leave(dir *datadir.Dir) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.parts) == 0 {
		return nil
	}
	text, err := json.Marshal(q.parts)
	if err == nil {
		err = dir.LeavePendingHours(text)
	}
	if err != nil {
		return fmt.Errorf("keep the replicas' last hours: %w", err)
	}
	return nil
}

// addToHours takes at most one part of each hour. With skipCovered, it leaves out time that the ledger has already.
func addToHours(ctx context.Context, tx *sqldb.Tx, parts []ReplicaHour, skipCovered bool) error {
	var keys [][]any
	for _, part := range parts {
		e := part.entry()
		keys = append(keys, []any{ReplicaHours.Kind(), e.Span.To, e.Span.From, e.ID})
	}
	var hours []timeline.Entry[ReplicaHour]
	err := tx.QueryEach(ctx, `SELECT json FROM timelines WHERE kind = $1 AND until = $2 AND start = $3 AND id = $4`, keys, func(i int, found sqldb.Rows) error {
		hour := parts[i]
		if found.Next() {
			stored, err := sqldb.ScanJSON[ReplicaHour](found)
			if err != nil {
				return fmt.Errorf("add to an hour of %s: %w", hour.Backend, err)
			}
			if skipCovered {
				hour = hour.beyond(stored.Covered)
				if hour.Allocated == 0 {
					return nil
				}
			}
			hour = stored.Plus(hour)
		}
		hours = append(hours, hour.entry())
		return nil
	})
	if err != nil {
		return err
	}
	return ReplicaHours.Put(ctx, tx, hours...)
}

// Providers has the names of the backends that have been configured as hosted providers, whose
// calls used none of the fleet's GPUs. A name stays when its backend goes, since its calls stay too.
var Providers = kv.NewTable[bool]("provider")
