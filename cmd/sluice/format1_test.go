package main

import (
	"archive/zip"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// These tests hold every release to what format version 1 stored. See testdata/format-1/README.md.

func TestFormat1ConfigurationLoads(t *testing.T) {
	enterFormat1(t)
	t.Setenv("FIXTURE_SECRET", "made-up")
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	succeed(t, err)
	succeed(t, os.WriteFile("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	succeed(t, os.WriteFile("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	exits(t, 0, "check", "--config", "every-key.yaml")
}

func TestFormat1OpensWholeInSQLite(t *testing.T) {
	enterFormat1(t)
	unzip(t, "sqlite.zip")
	opensWhole(t, "")
}

func TestFormat1OpensWholeInPostgreSQL(t *testing.T) {
	enterFormat1(t)
	unzip(t, "postgresql.zip")
	url := pgtest.Database(t)
	conn, err := pgx.Connect(t.Context(), url)
	succeed(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), fileText(t, "ledger.sql"))
	succeed(t, err)
	succeed(t, os.WriteFile("sluice.yaml", []byte(fileText(t, "sluice.yaml")+"ledger: "+url), 0o600))
	opensWhole(t, url)
}

func opensWhole(t *testing.T, ledgerURL string) {
	for i := range 3 {
		backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
		t.Setenv(fmt.Sprint("ENGINE_", i+1), backend.URL)
	}
	// A store takes up the journal and the spill files as a gateway does, and adds no hours of its own.
	location := ledger.Location{DataDir: "data", URL: ledgerURL}
	store, err := location.Open(slog.New(slog.NewTextHandler(t.Output(), nil)))
	succeed(t, err)
	succeed(t, store.Close(t.Context()))
	wantShelvesKept(t, location)
	wantSameAnswers(t, "books.jsonl", "--config", "sluice.yaml")

	g := gatewaytest.StartOn(t, "sluice.yaml", "data")
	wantSameAnswers(t, "gateway.jsonl", "--admin", g.AdminURL, "--token", format1Token)
	status, _ := exits(t, 0, "status", "--admin", g.AdminURL, "--token", format1Token)
	wantText(t, status, "short of GPUs", "new driver")
	const question = `{"model":"big","stream":true,"max_tokens":4,"messages":[{"role":"user","content":"Hi"}]}`
	for key, want := range map[string]int{fileText(t, "made.key"): http.StatusOK, "fixture-leaked": http.StatusUnauthorized} {
		if reply := g.Post("/v1/chat/completions", question, "x-api-key", key); reply.Status != want {
			t.Errorf("the key %s got %d %s, want %d", key, reply.Status, reply.Body, want)
		}
	}
	if ledgerURL == "" {
		wantNamesKept(t, g)
	}
}

const format1Token = "fixture-operator"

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

// wantShelvesKept covers what no command prints, such as the salts' secret and the alerts that were given.
func wantShelvesKept(t *testing.T, location ledger.Location) {
	t.Helper()
	reader, err := location.OpenReader()
	succeed(t, err)
	defer reader.Close()
	got, err := json.Marshal(map[string]json.RawMessage{
		"secret":        shelved(t, reader, ledger.Secrets),
		"order":         shelved(t, reader, ledger.Orders),
		"drain":         shelved(t, reader, ledger.Drains),
		"key":           shelved(t, reader, ledger.Keys),
		"volatile_line": shelved(t, reader, ledger.VolatileLines),
		"targets":       shelved(t, reader, ledger.Targets),
		"budget_alert":  shelved(t, reader, ledger.BudgetAlerts),
		"burn_alert":    shelved(t, reader, ledger.BurnAlerts),
	})
	succeed(t, err)
	wantKept(t, "the shelves", fileText(t, "shelves.json"), string(got))
}

func shelved[T any](t *testing.T, reader *ledger.Reader, shelf ledger.Shelf[T]) json.RawMessage {
	t.Helper()
	all, err := shelf.All(t.Context(), reader)
	succeed(t, err)
	text, err := json.Marshal(all)
	succeed(t, err)
	return text
}

// enterFormat1 moves the test into a copy of the fixture.
func enterFormat1(t *testing.T) {
	dir := t.TempDir()
	succeed(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
	t.Chdir(dir)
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
