package main

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// These helpers serve the tests of each stored format, whose fixtures all have the same layout.

// enterFixture moves the test into a copy of a folder in testdata.
func enterFixture(t *testing.T, name string) {
	dir := t.TempDir()
	succeed(t, os.CopyFS(dir, os.DirFS("testdata/"+name)))
	t.Chdir(dir)
}

// startEngines starts the backends that the fixture's configuration names as ${ENGINE_1} and so on.
func startEngines(t *testing.T, count int) {
	for i := range count {
		backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
		t.Setenv(fmt.Sprint("ENGINE_", i+1), backend.URL)
	}
}

// loadIntoPostgreSQL restores the fixture's dump into a new database, and makes that the configuration's ledger.
func loadIntoPostgreSQL(t *testing.T) (url string) {
	url = pgtest.Database(t)
	conn, err := pgx.Connect(t.Context(), url)
	succeed(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), fileText(t, "ledger.sql"))
	succeed(t, err)
	succeed(t, os.WriteFile("sluice.yaml", []byte(fileText(t, "sluice.yaml")+"ledger: "+url), 0o600))
	return url
}

// openAndClose has the ledger take in the journal and the spill files. A gateway would do that too, but would add hours of its own.
func openAndClose(t *testing.T, ledgerURL string) ledger.Location {
	location := ledger.Location{DataDir: "data", URL: ledgerURL}
	store, err := location.Open(slog.New(slog.NewTextHandler(t.Output(), nil)))
	succeed(t, err)
	succeed(t, store.Close(t.Context()))
	return location
}

// wantKeysKept checks that the key which was made at run time works, and that the revoked one does not.
func wantKeysKept(t *testing.T, callWith func(key string) gatewaytest.Reply) {
	t.Helper()
	for key, want := range map[string]int{fileText(t, "made.key"): http.StatusOK, "fixture-leaked": http.StatusUnauthorized} {
		if reply := callWith(key); reply.Status != want {
			t.Errorf("the key %s got %d %s, want %d", key, reply.Status, reply.Body, want)
		}
	}
}

// wantSameAnswers runs each command that a file has the output of.
func wantSameAnswers(t *testing.T, file string, flags ...string) {
	t.Helper()
	for line := range strings.Lines(fileText(t, file)) {
		var saved struct {
			Command string
			Output  []json.RawMessage
		}
		succeed(t, json.Unmarshal([]byte(line), &saved))
		var want strings.Builder
		for _, value := range saved.Output {
			want.Write(value)
		}
		got, _ := exits(t, 0, append(strings.Fields(saved.Command), flags...)...)
		wantKept(t, "sluice "+saved.Command, want.String(), got)
	}
}

func unzip(t *testing.T, file string) {
	t.Helper()
	archive, err := zip.OpenReader(file)
	succeed(t, err)
	defer archive.Close()
	succeed(t, os.CopyFS(".", archive))
}

func fileText(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	succeed(t, err)
	return string(text)
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
