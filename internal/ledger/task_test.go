package ledger_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

func TestTheOrderOfRecordsAndOutcomesChangesNothing(t *testing.T) {
	ledgertest.OnBoth(t, func(t *testing.T, at ledger.Location) {
		w, r := ledgertest.Idle(t, at)
		start := ledgertest.Noon
		ledgertest.CheckSome(t, at, func(t *rapid.T) {
			start = start.Add(24 * time.Hour)
			e := ledgertest.DrawEvents(t, start)
			e.StoreShuffled(t, w)
			e.WantSums(t, r, meter.DefaultDefinition, start, start.Add(4*time.Hour))
			ragged := start.Add(time.Duration(rapid.IntRange(0, 120).Draw(t, "from")) * time.Minute)
			e.WantSums(t, r, meter.DefaultDefinition, ragged, ragged.Add(68*time.Minute))
		})
	})
}

func TestANewDefinitionLeavesHistoryAlone(t *testing.T) {
	ledgertest.OnBoth(t, func(t *testing.T, at ledger.Location) {
		s := ledgertest.Store(t, at)
		ledgertest.Put(t, s, ledgertest.AnswerAt("old", ledgertest.Noon, ""))
		s.Publish(ledger.Terms{Definition: ledgertest.Strict})
		check(t, s.Flush(t.Context()))
		ledgertest.Put(t, s, ledgertest.AnswerAt("new", ledgertest.Minute(120), ""))
		if total := ledgertest.Total(t, s.Reader(), time.Time{}); total.Tasks != 2 || total.QualifiedTasks != 1 {
			t.Errorf("got %+v", total.TaskSums)
		}
		for want, period := range map[string][2]time.Time{"[default strict]": {}, "[default]": {{}, ledgertest.Minute(60)}, "[strict]": {ledgertest.Minute(60)}} {
			if got, err := s.Reader().DefinitionVersions(t.Context(), period[0], period[1]); err != nil || fmt.Sprint(got) != want {
				t.Errorf("got %v, %v; want %s", got, err, want)
			}
		}
	})
}

func TestOutcomesOutlastALockedLedgerAndItsGateway(t *testing.T) {
	dir := ledgertest.UsedDir(t)
	lock := ledgertest.Outsider(t, dir, `BEGIN IMMEDIATE`)
	s := ledgertest.StoreIn(t, dir)
	check(t, s.AppendOutcomes([]meter.Outcome{{Team: "x", RequestID: "a", Time: ledgertest.Noon, Success: new(false)}}))
	s.Append(new(ledgertest.AnswerAt("a", ledgertest.Noon, "")))

	// The journal as it is now is all that a kill would leave.
	killed := ledgertest.UsedDir(t)
	check(t, os.CopyFS(filepath.Join(killed, datadir.JournalDir), os.DirFS(filepath.Join(dir, datadir.JournalDir))))
	check(t, lock.Close())
	check(t, s.CatchUp(t.Context()))
	for _, r := range []*ledger.Reader{s.Reader(), ledgertest.ReaderIn(t, killed), ledgertest.ReaderIn(t, killed)} {
		if total := ledgertest.Total(t, r, time.Time{}); total.Tasks != 1 || total.FailedTasks != 1 || total.QualifiedTasks != 0 {
			t.Errorf("got %+v", total.TaskSums)
		}
	}
}
