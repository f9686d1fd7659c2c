package main

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

// These tests hold every release to what format version 2 stored. See testdata/format-2/README.md.

func enterFormat2(t *testing.T, archive string) {
	enterFixture(t, "format-2")
	unzip(t, archive)
	startEngines(t, 2)
}

func TestFormat2OpensWholeInSQLite(t *testing.T) {
	enterFormat2(t, "sqlite.zip")
	format2OpensWhole(t, "")
}

func TestFormat2OpensWholeInPostgreSQL(t *testing.T) {
	enterFormat2(t, "postgresql.zip")
	format2OpensWhole(t, loadIntoPostgreSQL(t))
}

func format2OpensWhole(t *testing.T, ledgerURL string) {
	openAndClose(t, ledgerURL)
	wantSameAnswers(t, "books.jsonl", "--config", "sluice.yaml")

	// Retention has removed two of these three, and the ledger still knows that it counted them.
	imported, _ := exits(t, 0, "import", "journal", "march.jsonl", "--config", "sluice.yaml")
	wantText(t, imported, "1 new record of 3")
}

func TestFormat2StartsWithoutItsLedger(t *testing.T) {
	enterFormat2(t, "sqlite.zip")
	succeed(t, os.Remove("data/ledger.db"))
	store, err := ledger.Open("data", slog.New(slog.NewTextHandler(t.Output(), nil)))
	succeed(t, err)
	december := time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)
	saved, err := store.Spending().Saved(calendar.Period{Start: december, End: december.AddDate(0, 1, 0)})
	succeed(t, err)
	succeed(t, store.Close(context.Background()))
	var spent meter.USD
	for _, group := range saved.Groups {
		spent += group.Cost
	}
	if want := fileText(t, "spent.txt"); spent.String() != want {
		t.Errorf("the data directory has $%s spent, want $%s", spent, want)
	}

	g := gatewaytest.StartOn(t, "sluice.yaml", "data")
	wantKeysKept(t, func(key string) gatewaytest.Reply {
		return g.Do(http.MethodGet, g.URL+"/v1/models", "", "x-api-key", key)
	})
	status, _ := exits(t, 0, "status", "--admin", g.AdminURL)
	wantText(t, status, "short of GPUs", "new driver")
}
