// Package move copies a data directory's SQLite ledger into PostgreSQL. It leaves
// the source as it is, and a move can be repeated or resumed without counting anything twice.
//
// Records and outcomes are stored as a gateway would store them, which counts each
// once. Before the horizon of retention there are only sums, and those can't be told
// from a repeat. So they are copied in one transaction, with a mark that says they have been.
package move

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/meter"
)

// Progress is how far the copying of a SQLite ledger has come.
type Progress struct {
	Read, Records int64 // how many of the source's records have been read, and how many it has
	Added         int64 // those that were new
	FromJournal   int64 // new records that the source's own ledger had not taken yet
	OnlySums      int64 // records of a period that retention has closed in the target

	// The source's totals, and the target's over the same time.
	Source, Target rollup.Sums
}

// String sums up a finished move.
func (m Progress) String() string {
	text := fmt.Sprintf("Imported %d new records of %d from a SQLite ledger, and %d from its journal.", m.Added, m.Records+m.OnlySums, m.FromJournal)
	if m.OnlySums > 0 {
		text += fmt.Sprintf(" Of %d there are only sums, since retention has closed their period.", m.OnlySums)
	}
	if m.Source == m.Target {
		return text + fmt.Sprintf(" The totals agree: %d requests and $%s.", m.Source.Requests, m.Source.Cost)
	}
	return text + fmt.Sprintf(" Its %d requests and $%s are all there, among %d and $%s for the same time.",
		m.Source.Requests, m.Source.Cost, m.Target.Requests, m.Target.Cost)
}

// mover copies one state of a source ledger.
type mover struct {
	source *sqldb.Tx
	target *sqldb.DB
	rules  []kv.MergeRule

	sourceID string
	mark     mark
	open     *ledger.OpenTasks

	state    Progress
	progress func(Progress)
}

// Run copies all that a data directory's ledger and journal have into the editor's ledger, and checks the totals.
// Rules say how to merge the kv tables of packages that the ledger does not know.
func Run(ctx context.Context, editor ledger.Editor, dataDir string, rules []kv.MergeRule, progress func(Progress)) (Progress, error) {
	if !editor.Shared() {
		return Progress{}, errors.New("a whole ledger can only be imported into PostgreSQL: set ledger in the configuration, or give --ledger URL")
	}
	source, err := openSource(ctx, dataDir)
	if err != nil {
		return Progress{}, err
	}
	defer source.Close()
	target, err := editor.OpenWriter()
	if err != nil {
		return Progress{}, err
	}
	defer target.Close()

	m := &mover{target: target, rules: rules, progress: progress}
	err = source.Read(ctx, func(tx *sqldb.Tx) error {
		m.source = tx
		for _, step := range []func(context.Context) error{m.begin, m.copyRecords, m.copyOutcomes, m.copyClosedPeriod, m.copyKV, m.copyOtherTables} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return m.checkTotals(ctx, editor.Reader)
	})
	if err != nil {
		err = fmt.Errorf("import the ledger: %w", err)
	} else {
		err = m.copyPending(ctx, dataDir)
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("the import was interrupted") // the driver would blame its connection
	}
	if err != nil {
		return m.state, fmt.Errorf("%w; repeating the import counts nothing twice", err)
	}
	return m.state, target.Write(ctx, func(tx *sqldb.Tx) error { return editor.Log(ctx, tx, audit.Import, m.state.String()) })
}

func openSource(ctx context.Context, dataDir string) (*sqldb.DB, error) {
	source := sqldb.SQLite(dataDir)
	if source.Missing() {
		return nil, fmt.Errorf("there is no %s in %s; for a journal alone, use sluice import journal", sqldb.SQLiteFile, dataDir)
	}
	db, err := source.OpenReader()
	if err != nil {
		return nil, source.OpenError(err)
	}
	if err := db.CheckSchema(ctx); err != nil {
		db.Close()
		return nil, source.OpenError(err)
	}
	return db, nil
}

// checkTotals checks that the target has no less than the source, for any team on any day.
func (m *mover) checkTotals(ctx context.Context, target *ledger.Reader) error {
	extent, err := rollup.Extent(ctx, m.source)
	if err != nil || extent.Empty() {
		return err
	}
	const day = 24 * time.Hour
	g := rollup.Grouping{
		By: []meter.Dimension{meter.DimTeam}, From: time.Unix(0, extent.From), To: time.Unix(0, extent.To),
		Period: func(t time.Time) (start, end time.Time) { return t.UTC().Truncate(day), t.Truncate(day).Add(day) },
	}
	type teamDay struct {
		team  string
		start int64
	}
	has := map[teamDay]rollup.Sums{}
	err = target.EachGroup(ctx, g, func(group *rollup.Group) error {
		has[teamDay{group.Labels[meter.DimTeam], group.Start.Unix()}] = group.Sums
		m.state.Target.Add(group.Sums)
		return nil
	})
	if err != nil {
		return err
	}
	return ledger.EachGroup(ctx, m.source, g, func(want *rollup.Group) error {
		m.state.Source.Add(want.Sums)
		team := want.Labels[meter.DimTeam]
		got := has[teamDay{team, want.Start.Unix()}]
		if got.Requests < want.Requests || got.PromptTokens < want.PromptTokens || got.OutputTokens < want.OutputTokens {
			return fmt.Errorf("the totals differ: on %s team %q has %d requests and %d tokens in SQLite, but %d and %d in PostgreSQL",
				want.Start.Format(time.DateOnly), team, want.Requests, want.PromptTokens+want.OutputTokens, got.Requests, got.PromptTokens+got.OutputTokens)
		}
		return nil
	})
}
