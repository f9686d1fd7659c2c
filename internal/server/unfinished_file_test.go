package server_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/server"
	"github.com/sluice-gateway/sluice/internal/server/source"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestAWatchedFileThatIsCutShortLosesNoProtection(t *testing.T) {
	t.Parallel()
	const (
		models   = "models:\n  m:\n    backends: [127.0.0.1:1]\n"
		teamA    = "  a:\n    keys: [sk-a-0123456789]\n"
		teamC    = "  c:\n    keys: [sk-c-0123456789]\n"
		budget   = "    budget: {usd: 1, per: day}\n"
		teams    = models + "teams:\n" + teamA + teamC
		template = teams + "templates:\n  t:\n    versions: {v1: {text: Only for a.}}\n"
		tokens   = teams + "admin:\n  tokens:\n    - {name: oncall, role: operator, token: operator-token}\n"
		newToken = tokens + "    - name: new\n      role: operator\n      token: "
		limit    = teams + "    limits:\n      concurrency: 5"
	)
	for name, c := range map[string]struct{ before, after, says string }{
		"in a folded token":          {tokens, newToken + ">-\n        abcd", "ends inside a new key or token"},
		"in a literal token":         {tokens, newToken + "|-\n        abcd", "ends inside a new key or token"},
		"before a template's teams":  {template + "    teams: [a]\n", template, "ends before templates.t.teams"},
		"reordered, before a budget": {models + "teams:\n" + teamC + budget + teamA, teams, "ends before teams.c.budget"},
		"in a number":                {limit + "0\n", limit, "ends inside teams.c.limits.concurrency"},

		"whole, with a folded token":     {tokens, newToken + ">-\n        abcdefgh\n", ""},
		"whole and reordered":            {models + "teams:\n" + teamA + budget + teamC, models + "teams:\n" + teamC + teamA + "name: whole\n", ""},
		"whole, and never has a newline": {limit + "0", limit, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			before, after := loadText(t, c.before), loadText(t, c.after)
			if err := before.CheckUnattended(after); (err == nil) != (c.says == "") || !strings.Contains(fmt.Sprint(err), c.says) {
				t.Errorf("the change gives %v, want %q", err, c.says)
			}
		})
	}
}

func loadText(t *testing.T, text string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path, config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// onWaiting is a log that calls its function when a start says that it waits.
type onWaiting func()

func (call onWaiting) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "waiting to start") {
		call()
	}
	return len(line), nil
}

func TestAStartWaitsForTheFilesWriter(t *testing.T) {
	t.Parallel()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
	first, rest, _ := strings.Cut(fmt.Sprintf(guardedFile, backend.URL), "teams:")
	from := &source.File{
		Path:      filepath.Join(t.TempDir(), "sluice.yaml"),
		Overrides: config.Overrides{Listen: anyPort, AdminListen: anyPort, DataDir: t.TempDir()},
	}
	finish := stallIn(t, from.Path, first, "teams:"+rest)

	interrupted, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	if _, err := server.StartOnceWritten(interrupted, server.Options{Source: from, Log: onWaiting(interrupt)}); !strings.Contains(fmt.Sprint(err), "still being written") {
		t.Fatalf("a start that was interrupted gave %v", err)
	}
	s, err := server.StartOnceWritten(t.Context(), server.Options{Source: from, Log: onWaiting(finish)})
	if err != nil {
		t.Fatal(err)
	}
	if teams := s.Config().Teams; len(teams) != 1 {
		t.Errorf("it started with the teams %v", teams)
	}
	if err := s.Stop(t.Context()); err != nil {
		t.Error(err)
	}
}
