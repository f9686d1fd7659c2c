package ledger

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"
)

const (
	watchInterval = 200 * time.Millisecond
	alarmInterval = 10 * time.Second
)

// Health is the state of a [Store]. It counts losses from when the store was opened.
type Health struct {
	// Durable says that records are safe on disk when Append returns. A
	// ledger that is behind does not change that.
	Durable  bool     `json:"durable"`
	Problems []string `json:"problems"`       // what is wrong now
	Backlog  int64    `json:"backlog"`        // records in the journal, not yet in the ledger
	Held     int64    `json:"held_in_memory"` // records that wait for the disk
	Dropped  int64    `json:"dropped"`        // records that could not be kept
	Corrupt  int64    `json:"corrupt_lines"`  // damaged journal lines passed over

	DroppedEntries int64 `json:"dropped_audit_entries"` // audit entries that found their queue full
}

// Health returns the store's present state. It never waits for the disk.
func (s *Store) Health() Health {
	in := s.in
	disk, failed := in.journal.Health(), in.failures.Load()
	h := Health{
		Durable:        disk.Fault == nil,
		Problems:       []string{},
		Backlog:        disk.Backlog,
		Held:           disk.Held,
		Dropped:        disk.Dropped + in.sink.tooOld.Load(),
		Corrupt:        disk.Corrupt,
		DroppedEntries: in.audit.Dropped(),
	}
	report := func(problem string, err error) {
		if err != nil {
			h.Problems = append(h.Problems, problem+": "+err.Error())
		}
	}
	report("records are not durable: the journal can't be written", disk.Fault)
	if n := in.sink.setAside.Load(); n > 0 {
		h.Problems = append(h.Problems, fmt.Sprintf("%d records or outcomes hit a bug, and wait in %s for sluice import journal", n, in.sink.setAsidePath))
	}
	report("the replicas' last hours are only in memory", in.hours.Err())
	report("records are not reaching the ledger", failed.ingest)
	report("the audit log's last entries are only in memory", failed.spill)
	report("reports are slowing, as their sums can't be merged", failed.compact)
	report("teams' spending can't be noted in the data directory", failed.checkpoint)
	report("old records can't be removed", failed.prune)
	return h
}

// Stuck reports whether records are failing to reach the ledger, so that what is read from it may be stale.
func (s *Store) Stuck() bool { return s.in.failures.Load().ingest != nil }

func (s *Store) watchHealth(ctx context.Context) {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	alarm := alarm{log: s.log}
	for {
		select {
		case now := <-tick.C:
			alarm.observe(s.Health(), now)
		case <-ctx.Done():
			return
		}
	}
}

// alarm logs trouble at most once in alarmInterval, and its end once.
type alarm struct {
	log    *slog.Logger
	logged Health
	at     time.Time
}

func (a *alarm) observe(h Health, now time.Time) {
	problems := h.Problems
	if h.Dropped > a.logged.Dropped {
		problems = append(problems, "records have been dropped")
	}
	if h.DroppedEntries > a.logged.DroppedEntries {
		problems = append(problems, "entries of the audit log have been dropped")
	}
	if h.Corrupt > a.logged.Corrupt {
		problems = append(problems, "damaged journal lines were passed over")
	}
	switch {
	case len(problems) > 0 && now.Sub(a.at) >= alarmInterval:
		a.log.Error("trouble keeping cost records", "problem", strings.Join(problems, "; "), "durable", h.Durable,
			"backlog", h.Backlog, "held_in_memory", h.Held, "dropped", h.Dropped, "corrupt_lines", h.Corrupt)
		a.logged, a.at = h, now
	case len(problems) == 0 && len(a.logged.Problems) > 0:
		a.log.Info("the journal and the ledger are working again")
		a.logged = h
	}
}
