package main

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/spending"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

// These tests hold every release to what format version 1 stored. See testdata/format-1/README.md.

func TestFormat1ConfigurationLoads(t *testing.T) {
	enterFixture(t, "format-1")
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
	enterFixture(t, "format-1")
	unzip(t, "sqlite.zip")
	format1OpensWhole(t, "")
}

func TestFormat1OpensWholeInPostgreSQL(t *testing.T) {
	enterFixture(t, "format-1")
	unzip(t, "postgresql.zip")
	format1OpensWhole(t, loadIntoPostgreSQL(t))
}

func format1OpensWhole(t *testing.T, ledgerURL string) {
	startEngines(t, 3)
	wantTablesKept(t, openAndClose(t, ledgerURL))
	wantSameAnswers(t, "books.jsonl", "--config", "sluice.yaml")

	g := gatewaytest.StartOn(t, "sluice.yaml", "data")
	wantSameAnswers(t, "gateway.jsonl", "--admin", g.AdminURL, "--token", format1Token)
	status, _ := exits(t, 0, "status", "--admin", g.AdminURL, "--token", format1Token)
	wantText(t, status, "short of GPUs", "new driver")
	const question = `{"model":"big","stream":true,"max_tokens":4,"messages":[{"role":"user","content":"Hi"}]}`
	wantKeysKept(t, func(key string) gatewaytest.Reply { return g.Post("/v1/chat/completions", question, "x-api-key", key) })
	if ledgerURL == "" {
		wantNamesKept(t, g)
	}
}

const format1Token = "fixture-operator"

// wantTablesKept covers what no command prints, such as the salts' secret and the alerts that were given.
func wantTablesKept(t *testing.T, location ledger.Location) {
	t.Helper()
	reader, err := location.OpenReader()
	succeed(t, err)
	defer reader.Close()
	got, err := json.Marshal(map[string]json.RawMessage{
		"secret":        tableJSON(t, reader, state.Secrets),
		"order":         tableJSON(t, reader, state.Orders),
		"drain":         tableJSON(t, reader, state.Drains),
		"key":           tableJSON(t, reader, state.Keys),
		"volatile_line": tableJSON(t, reader, state.Rules),
		"targets":       tableJSON(t, reader, ledger.Objectives),
		"budget_alert":  tableJSON(t, reader, spending.Alerts),
		"burn_alert":    tableJSON(t, reader, ledger.ActiveAlerts),
	})
	succeed(t, err)
	wantKept(t, "the kv tables", fileText(t, "shelves.json"), string(got))
}

func tableJSON[T any](t *testing.T, reader *ledger.Reader, table kv.Table[T]) json.RawMessage {
	t.Helper()
	all, err := table.All(t.Context(), reader.DB())
	succeed(t, err)
	text, err := json.Marshal(all)
	succeed(t, err)
	return text
}
