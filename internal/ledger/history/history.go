// Package history remembers how a ledger's sums were counted: which definition of
// a qualified task applied when, and how far retention has removed the records.
//
// A task goes by the definition for the arrival of its last call. So whatever
// changes the task later can work out what the sums have of it, and take that back.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
)

// History is stored as one value. Its JSON is a stored format.
type History struct {
	Eras []Era `json:"eras"` // in order; the first has no beginning
	// Horizon is the arrival time before which records have been removed.
	Horizon int64 `json:"horizon"`
	// Repricings counts the transactions that have changed past costs.
	Repricings int64 `json:"repricings,omitempty"`
}

// Era is the time in which one definition applies. It lasts until the next era starts.
type Era struct {
	Start      int64            `json:"start"`
	Definition meter.Definition `json:"definition"`
}

var table = kv.NewTable[*History]("history")

// MergeRule keeps one ledger's history from being copied into another.
var MergeRule = table.CopyNever()

// New returns the history of an empty ledger.
func New() *History {
	return &History{Eras: []Era{{sqldb.Earliest, meter.DefaultDefinition}}, Horizon: sqldb.Earliest}
}

// Load reads a ledger's history.
func Load(ctx context.Context, from sqldb.Querier) (*History, error) {
	h, found, err := table.Get(ctx, from, "")
	switch {
	case err != nil:
		return nil, err
	case !found:
		return New(), nil
	case h == nil || len(h.Eras) == 0:
		return nil, errors.New("the history of definitions is damaged")
	}
	return h, nil
}

// Save stores the history. The transaction must have held the writers' turn since it loaded it.
func (h *History) Save(ctx context.Context, tx *sqldb.Tx) error { return table.Write(ctx, tx, "", h) }

// DefinitionAt returns the definition for a task whose last call arrived at t.
func (h *History) DefinitionAt(t time.Time) *meter.Definition {
	i, at := len(h.Eras)-1, sqldb.Nanos(t)
	for i > 0 && h.Eras[i].Start > at {
		i--
	}
	return &h.Eras[i].Definition
}

// With returns a copy of the history in which a span goes by a definition.
func (h *History) With(s sqldb.Span, d meter.Definition) *History {
	eras := slices.DeleteFunc(slices.Clone(h.Eras), func(e Era) bool { return e.Start >= s.From })
	eras = append(eras, Era{s.From, d})
	if s.To <= sqldb.Latest {
		eras = append(eras, Era{s.To, *h.DefinitionAt(time.Unix(0, s.To))})
	}
	for _, e := range h.Eras {
		if e.Start > s.To {
			eras = append(eras, e)
		}
	}
	next := *h
	next.Eras = slices.CompactFunc(eras, func(a, b Era) bool { return a.Definition == b.Definition })
	return &next
}

// Readable returns the nearest span that can still be summed. Only whole buckets are
// known before the horizon, so an end that lies there moves back to the start of its bucket.
func (h *History) Readable(s sqldb.Span) sqldb.Span {
	for _, end := range []*int64{&s.From, &s.To} {
		if *end < h.Horizon {
			*end = rollup.BucketStart(*end)
		}
	}
	return s
}

// AfterLastRecord returns the arrival time from which nothing has been counted yet.
func (h *History) AfterLastRecord(ctx context.Context, tx *sqldb.Tx) (t int64, err error) {
	err = tx.QueryRowContext(ctx, `SELECT coalesce(max(time) + 1, $1) FROM records`, h.Horizon).Scan(&t)
	return t, err
}

// ReusedVersionError is a definition whose version already stands for other rules.
type ReusedVersionError struct{ Version string }

func (e *ReusedVersionError) Error() string {
	return fmt.Sprintf("the definition of qualified has changed, but its version %q already stands for other rules; "+
		"give qualified.version a new name, or put the rules back", e.Version)
}

// Check returns a [ReusedVersionError] if reports could not tell d from an earlier definition.
func (h *History) Check(d meter.Definition) error {
	for _, e := range h.Eras {
		if e.Definition.Version == d.Version && e.Definition != d {
			return &ReusedVersionError{d.Version}
		}
	}
	return nil
}

// Versions returns the versions of the definitions that a period's tasks were counted
// under, earliest first. For a period with no tasks, it returns the one that would apply.
// A zero time sets no limit.
func (h *History) Versions(ctx context.Context, db *sqldb.DB, from, to time.Time) ([]string, error) {
	var versions []string
	period, last := sqldb.SpanOf(from, to), h.DefinitionAt(from).Version
	for i, e := range h.Eras {
		part := sqldb.Span{From: max(period.From, e.Start), To: period.To}
		if i+1 < len(h.Eras) {
			part.To = min(part.To, h.Eras[i+1].Start)
		}
		if part.Empty() {
			continue
		}
		last = e.Definition.Version
		if part == period || slices.Contains(versions, last) {
			continue
		}
		used, err := h.hasCalls(ctx, db, part)
		if err != nil {
			return nil, fmt.Errorf("read the definitions: %w", err)
		}
		if used {
			versions = append(versions, last)
		}
	}
	if len(versions) == 0 {
		return []string{last}, nil
	}
	return versions, nil
}

// hasCalls looks at the records, and at the sums where the records have been removed.
func (h *History) hasCalls(ctx context.Context, db *sqldb.DB, s sqldb.Span) (has bool, err error) {
	err = db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM records WHERE time >= $1 AND time < $2)
		OR EXISTS (SELECT 1 FROM sums WHERE width IN (0, $3) AND start >= $4 AND start < $5)`,
		s.From, s.To, rollup.BucketWidth, h.Readable(s).From, min(s.To, h.Horizon)).Scan(&has)
	return has, err
}
