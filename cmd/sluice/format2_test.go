package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// These tests hold every release to what format version 2 stored. See testdata/format-2/README.md.

func enterFormat2(t *testing.T, archive string) {
	dir := t.TempDir()
	succeed(t, os.CopyFS(dir, os.DirFS("testdata/format-2")))
	t.Chdir(dir)
	unzip(t, archive)
	for i := range 2 {
		backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
		t.Setenv(fmt.Sprint("ENGINE_", i+1), backend.URL)
	}
}

func TestFormat2OpensWholeInSQLite(t *testing.T) {
	enterFormat2(t, "sqlite.zip")
	format2OpensWhole(t, "")
}

func TestFormat2OpensWholeInPostgreSQL(t *testing.T) {
	enterFormat2(t, "postgresql.zip")
	url := pgtest.Database(t)
	conn, err := pgx.Connect(t.Context(), url)
	succeed(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), fileText(t, "ledger.sql"))
	succeed(t, err)
	succeed(t, os.WriteFile("sluice.yaml", []byte(fileText(t, "sluice.yaml")+"ledger: "+url), 0o600))
	format2OpensWhole(t, url)
}

func format2OpensWhole(t *testing.T, ledgerURL string) {
	store, err := ledger.Location{DataDir: "data", URL: ledgerURL}.Open(slog.New(slog.NewTextHandler(t.Output(), nil)))
	succeed(t, err)
	succeed(t, store.Close(t.Context()))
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
	recalled, err := store.RecallSpending(policy.Period{Start: december, End: december.AddDate(0, 1, 0)})
	succeed(t, err)
	succeed(t, store.Close(context.Background()))
	var spent meter.USD
	for _, group := range recalled.Groups {
		spent += group.Cost
	}
	if want := fileText(t, "spent.txt"); spent.String() != want {
		t.Errorf("the data directory has $%s spent, want $%s", spent, want)
	}

	g := gatewaytest.StartOn(t, "sluice.yaml", "data")
	for key, want := range map[string]int{fileText(t, "made.key"): http.StatusOK, "fixture-leaked": http.StatusUnauthorized} {
		if reply := g.Do(http.MethodGet, g.URL+"/v1/models", "", "x-api-key", key); reply.Status != want {
			t.Errorf("the key %s got %d %s, want %d", key, reply.Status, reply.Body, want)
		}
	}
	status, _ := exits(t, 0, "status", "--admin", g.AdminURL)
	wantText(t, status, "short of GPUs", "new driver")
}
