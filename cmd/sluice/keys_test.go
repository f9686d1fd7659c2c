package main

import (
	"strings"
	"testing"
)

func TestKeys(t *testing.T) {
	g := startGateway(t, "")
	t.Setenv("SLUICE_ADMIN", g.AdminURL)
	out, log := exits(t, 0, "keys", "create", "--team", "red", "--name", "ci", "--expires", "2999-01-01")
	wantText(t, log, "for team red", "expires at 2999-01-01T00:00:00Z")
	secret := strings.TrimSpace(out)
	ask(t, g, secret, "big")

	wantText(t, sluice(t, "keys"), "ci", "api", "blue", "config", "active")
	wantText(t, sluice(t, "keys", "revoke", secret, "--reason", "leaked"), "ci", "revoked")
	red := sluice(t, "keys", "list", "--team", "red", "--format", "json")
	wantText(t, red, `"state":"revoked"`, `"revoked_by":"anonymous"`)
	if strings.Contains(red, "blue") || strings.Contains(red, secret) {
		t.Errorf("red's list has too much: %s", red)
	}

	exits(t, exitUsage, "keys", "create")
	exits(t, exitUsage, "keys", "create", "--team", "red", "--expires", "90")
	_, log = exits(t, exitFailure, "keys", "create", "--team", "green")
	wantText(t, log, "blue, red")
}

func TestStatusShowsLimitsAndBudgets(t *testing.T) {
	g := startGateway(t, "  green: {keys: [green], limits: {concurrency: 5}, budget: {usd: 0.004, per: month}}")
	ask(t, g, "green", "big")
	wantText(t, sluice(t, "status", "--admin", g.AdminURL), "green", "0/5", "$0.004 of $0.004 a month; SPENT, refusing until")
	wantText(t, sluice(t, "status", "--format", "json", "--admin", g.AdminURL), `"spent_usd":0.004`, `"budget":null`)
}
