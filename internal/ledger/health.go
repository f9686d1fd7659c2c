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

// Health is the state of a [Store]. Its counts of losses run from Open.
type Health struct {
	// Durable says that records are safe on disk when Append returns. A
	// ledger that is behind does not change that.
	Durable  bool     `json:"durable"`
	Problems []string `json:"problems"`       // what is wrong now
	Backlog  int64    `json:"backlog"`        // records in the journal, not yet in the ledger
	Held     int64    `json:"held_in_memory"` // records that wait for the disk
	Dropped  int64    `json:"dropped"`        // records that could not be kept
	Corrupt  int64    `json:"corrupt_lines"`  // damaged journal lines passed over

	DroppedEntries int64 `json:"dropped_audit_entries"` // that found no room to wait for the ledger
}

// Health returns the store's present state. It never waits for the disk.
func (s *Store) Health() Health {
	journal := s.journal.Health()
	h := Health{
		Durable:  journal.Fault == nil,
		Problems: []string{},
		Backlog:  journal.Backlog,
		Held:     journal.Held,
		Dropped:  journal.Dropped + s.tooOld.Load(),
		Corrupt:  journal.Corrupt,
	}
	_, h.DroppedEntries = s.unshelved.unstoredEntries()
	if journal.Fault != nil {
		h.Problems = append(h.Problems, "records are not durable: the journal can't be written: "+journal.Fault.Error())
	}
	if n := s.setAside.Load(); n > 0 {
		h.Problems = append(h.Problems, fmt.Sprintf("%d records or outcomes hit a bug, and wait in %s for sluice import journal", n, s.setAsidePath()))
	}
	if err := s.hours.problem(); err != nil {
		h.Problems = append(h.Problems, "the replicas' last hours are only in memory: "+err.Error())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ingestErr != nil {
		h.Problems = append(h.Problems, "records are not reaching the ledger: "+s.ingestErr.Error())
	}
	if s.spillErr != nil {
		h.Problems = append(h.Problems, "the audit log's last entries are only in memory: "+s.spillErr.Error())
	}
	if s.foldErr != nil {
		h.Problems = append(h.Problems, "reports are slowing, as their sums can't be merged: "+s.foldErr.Error())
	}
	if s.noteErr != nil {
		h.Problems = append(h.Problems, "teams' spending can't be noted in the data directory: "+s.noteErr.Error())
	}
	if s.pruneErr != nil {
		h.Problems = append(h.Problems, "old records can't be removed: "+s.pruneErr.Error())
	}
	return h
}

// Stuck reports whether records are failing to reach the ledger, so that what is read from it may be stale.
func (s *Store) Stuck() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ingestErr != nil
}

func (s *Store) watch(ctx context.Context) {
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
