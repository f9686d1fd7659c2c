package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// prunedDir has a ledger whose retention has cut through a bucket and a task, and whose definition has changed.
func prunedDir(t *testing.T, name string) string {
	dir := t.TempDir()
	s, e := openStore(t, dir), busyWeeks(300)
	cutoff := noon.AddDate(0, 0, 10)
	for i := range 5 {
		e.records = append(e.records, answerAt(fmt.Sprint("long", i), cutoff.Add(time.Duration(5*i-12)*time.Minute), "long"))
	}
	for i := range e.records {
		e.records[i].Team, e.records[i].ID = name, name+e.records[i].ID
	}
	for i := range e.outcomes {
		e.outcomes[i].Team, e.outcomes[i].RequestID = name, name+e.outcomes[i].RequestID
	}
	e.outcomes = append(e.outcomes, meter.Outcome{Team: name, Task: "long", Time: cutoff.Add(time.Hour), Success: new(true)})
	s.Publish(Terms{Definition: strict})
	Secrets.Put(s, "salt", Secret{Value: []byte("shared through Redis")})
	Keys.Put(s, name, policy.Key{Name: name})
	s.Audit(audit.Entry{Text: name}.Stamped(noon))
	s.AddReplicaHours([]ReplicaHour{watched(0, time.Minute)})
	check(t, s.CatchUp(t.Context()))
	check(t, s.Close(t.Context()))

	w, r := idleLedger(t, Location{DataDir: dir})
	e.store(t, w)
	for more := true; more; {
		check(t, transact(t.Context(), w.db, func(tx *txn) (err error) {
			more, err = pruneOldest(t.Context(), tx, nanos(cutoff))
			return err
		}))
	}
	bill := Statement{Source: "cloud", From: noon, To: cutoff, Lines: []BillLine{{Start: noon, End: cutoff, Effective: 5}}}
	check(t, r.Editor("test").ImportBill(t.Context(), []Statement{bill}, func(BillChange) string { return "" }))
	return dir
}

// booksOf returns a team's sums by the quarter of an hour, and its service.
func booksOf(t *testing.T, r *Reader, team string) (groups []Group, counts slo.Counts) {
	check(t, r.EachGroup(t.Context(), Grouping{By: []Dimension{Team}, Period: func(t time.Time) (start, end time.Time) {
		start = t.UTC().Truncate(15 * time.Minute)
		return start, start.Add(15 * time.Minute)
	}}, func(g *Group) error {
		if g.Labels[Team] == team {
			groups = append(groups, *g)
		}
		return nil
	}))
	check(t, r.Service(t.Context(), ServiceQuery{}, func(_ time.Time, all Services) { counts = all.Of(slo.Series{Class: "c", Team: team}).Counts }))
	return groups, counts
}

func TestLedgersMoveWholeAndOnce(t *testing.T) {
	t.Parallel()
	dirs := map[string]string{"a": prunedDir(t, "a"), "b": prunedDir(t, "b")}
	journal, err := meter.OpenJournal(filepath.Join(dirs["a"], journalName), slog.New(slog.DiscardHandler))
	check(t, err)
	journal.Append(new(answerAt("undrained", noon.AddDate(1, 0, 0), "")))
	check(t, journal.Close())
	before, err := os.ReadFile(filepath.Join(dirs["a"], databaseName))
	check(t, err)

	_, target := idleLedger(t, Location{URL: pgtest.Database(t)})
	for i, name := range []string{"a", "a", "b", "b"} {
		moved, err := target.Editor("test").ImportLedger(t.Context(), dirs[name], func(Moved) {})
		check(t, err)
		if repeat := i%2 == 1; repeat != (moved.Added == 0) || moved.FromJournal != one(i == 0) || (moved.Source == moved.Target) != (name == "a") {
			t.Errorf("move %d: %+v", i, moved)
		}
	}
	if after, err := os.ReadFile(filepath.Join(dirs["a"], databaseName)); err != nil || !bytes.Equal(before, after) {
		t.Errorf("the source has changed, %v", err)
	}
	for name, dir := range dirs {
		wantGroups, wantCounts := booksOf(t, openReader(t, dir), name)
		if groups, counts := booksOf(t, target, name); !reflect.DeepEqual(groups, wantGroups) || counts != wantCounts || counts == (slo.Counts{}) {
			t.Errorf("%s has %d groups and %+v, want %d and %+v", name, len(groups), counts, len(wantGroups), wantCounts)
		}
	}
	keys, keysErr := Keys.All(t.Context(), target)
	lines, linesErr := BillLines.Between(t.Context(), target, time.Time{}, time.Time{})
	hours, hoursErr := ReplicaHours.Between(t.Context(), target, time.Time{}, time.Time{})
	check(t, errors.Join(keysErr, linesErr, hoursErr))
	if len(keys) != 2 || len(lines) != 1 || len(hours) != 1 || hours[0].Allocated != time.Minute {
		t.Errorf("got the keys %v, the bill %v and the hours %v", keys, lines, hours)
	}
	if got := audited(t, target, AuditQuery{By: audit.Automatic}); got != "ba" {
		t.Errorf("the audit log has %q", got)
	}
}

func TestAnInterruptedMoveSaysSoAndIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w, source := idleLedger(t, Location{DataDir: dir})
	e := busyWeeks(20)
	e.store(t, w)
	_, target := idleLedger(t, Location{URL: pgtest.Database(t)})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, err := target.Editor("test").ImportLedger(ctx, dir, func(Moved) { interrupt() })
	wantError(t, err, "interrupted")
	_, err = target.Editor("test").ImportLedger(t.Context(), dir, func(Moved) {})
	check(t, err)
	if got, want := totalOf(t, target, time.Time{}), totalOf(t, source, time.Time{}); got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestARepeatedMoveBringsWhatOperatorsHaveChangedSince(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	source := openStore(t, dir)
	_, target := idleLedger(t, Location{URL: pgtest.Database(t)})
	// The last round is as from another directory, which never heard of the changes.
	for i, changed := range []bool{false, true, false} {
		key, at := policy.Key{Digest: "leaked"}, noon
		if changed {
			key.Revoked, at = noon, noon.Add(time.Minute)
		}
		Keys.Put(source, "x", key)
		Orders.Put(source, "x", policy.Order{Level: policy.Shed, Since: noon, Ended: changed})
		Drains.Put(source, "x", policy.Drain{Drained: !changed, Changed: at})
		check(t, source.Settle(ctx))
		_, err := target.Editor("test").ImportLedger(ctx, dir, func(Moved) {})
		keys, keysErr := Keys.All(ctx, target)
		orders, ordersErr := Orders.All(ctx, target)
		drains, drainsErr := Drains.All(ctx, target)
		check(t, errors.Join(err, keysErr, ordersErr, drainsErr))
		if want := i > 0; keys["x"].Revoked.Equal(noon) != want || orders["x"].Ended != want || drains["x"].Drained == want {
			t.Errorf("after import %d there are %+v, %+v and %+v", i, keys, orders, drains)
		}
	}
}
