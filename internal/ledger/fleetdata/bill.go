package fleetdata

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ledger/timeline"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/meter"
)

// ChargeKind is what a line of a bill is for.
type ChargeKind string

// Only GPU time and unused commitments count as spend. Credits and tax are listed apart.
const (
	GPUTime ChargeKind = "usage"
	Unused  ChargeKind = "unused" // committed hours that were paid for and not used
	Credit  ChargeKind = "credit"
	Tax     ChargeKind = "tax"
)

// BillLine is a charge for GPUs, for some time between Start and End.
type BillLine struct {
	Start     time.Time  `json:"start"`
	End       time.Time  `json:"end"`
	Kind      ChargeKind `json:"kind"`
	Purchase  Purchase   `json:"purchase,omitempty"`
	GPUHours  float64    `json:"gpu_hours"`
	Effective meter.USD  `json:"effective_usd"` // amortised
	Billed    meter.USD  `json:"billed_usd"`
	GPUType   string     `json:"gpu_type,omitempty"`

	// Step is the length of each row, if the line is a run of equal rows.
	Step time.Duration `json:"step,omitempty"`

	// These say what it was for, according to the bill or to a rule of the import.
	Backend string `json:"backend,omitempty"`
	Model   string `json:"model,omitempty"`
	Team    string `json:"team,omitempty"`
}

// Statement is one month of one source's bill, as an import had it. Importing a bill again
// replaces the earlier statement for that source and month, since rows have no identity of their own.
type Statement struct {
	ID       string    `json:"id"` // its lines' ids begin with this
	Source   string    `json:"source"`
	Period   string    `json:"period,omitempty"`   // the billing period, if the bill names one
	Month    string    `json:"month,omitempty"`    // the month in which its rows start, if the bill names no period
	Accounts []string  `json:"accounts,omitempty"` // the sub-accounts in it, if the bill names them
	From     time.Time `json:"from"`               // of all its rows, GPUs or not
	To       time.Time `json:"to"`
	Spend    meter.USD `json:"spend_usd"`

	Lines []BillLine `json:"-"`
}

// The imported bills. A statement is stored without its lines.
var (
	Statements = timeline.NewTable[Statement]("statement")
	BillLines  = timeline.NewTable[BillLine]("bill_line")
)

// zoneSlack is how far two months can overlap because their dates were read in different zones.
const zoneSlack = 24*time.Hour - 1

func (s Statement) overlaps(old Statement) bool {
	var slack time.Duration
	if s.Month != old.Month {
		slack = zoneSlack
	}
	return old.To.Sub(s.From) > slack && s.To.Sub(old.From) > slack
}

// corrects reports whether s replaces an old statement.
func (s Statement) corrects(old Statement) bool {
	sharesAccount := len(s.Accounts) == 0 || len(old.Accounts) == 0 ||
		slices.ContainsFunc(s.Accounts, func(account string) bool { return slices.Contains(old.Accounts, account) })
	return s.Source == old.Source && s.Period == old.Period && sharesAccount && s.overlaps(old) && (s.Month == old.Month || s.spans(old))
}

// spans reports whether s covers all of an old statement. A month whose last week or whose
// commitment runs into the next only overlaps that one, and must not be replaced by it.
func (s Statement) spans(old Statement) bool {
	return s.From.Sub(old.From) <= zoneSlack && old.To.Sub(s.To) <= zoneSlack
}

// BillChange is what an import did to the statements that were there. They come without their lines.
type BillChange struct {
	Replaced []Statement
	Beside   []Statement // kept, though they cover some of the same time
}

// ImportBill stores statements in place of those that they correct. Describe gives the text for the audit log.
func ImportBill(ctx context.Context, e Editor, bill []Statement, describe func(BillChange) string) error {
	return e.Edit(ctx, func(tx *sqldb.Tx) error {
		stored, err := Statements.All(ctx, tx)
		if err != nil {
			return err
		}
		var change BillChange
		for _, old := range stored {
			if slices.ContainsFunc(bill, func(s Statement) bool { return s.corrects(old) }) {
				change.Replaced = append(change.Replaced, old)
				if err := old.remove(ctx, tx); err != nil {
					return err
				}
			} else if slices.ContainsFunc(bill, old.overlaps) {
				change.Beside = append(change.Beside, old)
			}
		}
		for _, s := range bill {
			if err := s.store(ctx, tx); err != nil {
				return err
			}
		}
		return e.Log(ctx, tx, audit.Import, describe(change))
	})
}

func (s Statement) store(ctx context.Context, tx *sqldb.Tx) error {
	s.ID = ulid.Make().String()
	var lines []timeline.Entry[BillLine]
	for i, line := range s.Lines {
		lines = append(lines, timeline.Entry[BillLine]{Span: timeline.At(line.Start, line.End), ID: s.ID + "/" + strconv.Itoa(i), Value: line})
	}
	if err := BillLines.Put(ctx, tx, lines...); err != nil {
		return err
	}
	return Statements.Put(ctx, tx, timeline.Entry[Statement]{Span: timeline.At(s.From, s.To), ID: s.ID, Value: s})
}

func (s Statement) remove(ctx context.Context, tx *sqldb.Tx) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM timelines WHERE kind IN ($1, $2) AND until > $3 AND start < $4 AND id LIKE $5`,
		BillLines.Kind(), Statements.Kind(), sqldb.Nanos(s.From), sqldb.Nanos(s.To), s.ID+"%")
	return err
}
