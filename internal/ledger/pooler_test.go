package ledger

import (
	"net/url"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/meter"
)

func TestGatewaysShareALedgerThroughPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	pooled := pgtest.Pooled(t, pgtest.Database(t))
	stores := []*Store{Location{DataDir: t.TempDir(), URL: pooled}.store(t), Location{DataDir: t.TempDir(), URL: pooled}.store(t)}
	e := busyWeeks(100)
	for i := range e.records {
		stores[i%2].Append(&e.records[i])
	}
	for _, s := range stores {
		Secrets.Put(s, "salt", *NewSecret())
		check(t, s.journal.AppendOutcomes(e.outcomes))
		check(t, s.CatchUp(t.Context()))
	}
	won, err := stores[0].Claim(t.Context(), Claim{Key: "alert", Holder: "a", Lasts: time.Minute})
	check(t, err)
	check(t, stores[1].Reader().Editor("test").Restate(t.Context(), Restatement{Definition: meter.DefaultDefinition}, func(Restated) {}))

	w, direct := idleLedger(t, Location{DataDir: t.TempDir()})
	e.store(t, w)
	if got, want := totalOf(t, stores[0].Reader(), time.Time{}), totalOf(t, direct, time.Time{}); got != want || !won {
		t.Errorf("the claim gave %v, and the sums are\n%+v, want\n%+v", won, got, want)
	}

	absent, err := url.Parse(pooled)
	check(t, err)
	absent.Path = "/absent"
	_, err = Location{DataDir: t.TempDir(), URL: absent.String()}.Open(quiet)
	wantError(t, err, "no such database")
}
