package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestPersonalTextBesideAClockIsNotStored(t *testing.T) {
	t.Parallel()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 1000, OutputTokens: 1})
	g := gatewaytest.Start(t, `models: {m: {backends: [{url: %q, reports_cache: true}]}}`, backend.URL)
	for minute := range 7 {
		system := fmt.Sprintf("Patient Jane Doe, HIV positive, seen at 09:0%d\n%s", minute, strings.Repeat("Be kind. ", 300))
		g.Post("/v1/chat/completions", fmt.Sprintf(`{"model":"m","messages":[{"role":"system","content":%q},{"role":"user","content":"hi"}]}`, system))
		if minute == 3 {
			gatewaytest.Eventually(t, "the template is learned", func() bool { return len(g.Status().Rules) > 0 })
		}
	}
	g.Records(7)
	g.Shutdown(t.Context())
	wantText(t, sluice(t, "report", "misses", "--data-dir", g.DataDir, "--format", "csv"), "volatile_line", "moves 'seen at {time}'")

	err := filepath.WalkDir(g.DataDir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		stored, err := os.ReadFile(path)
		if text := string(stored); strings.Contains(text, "Jane Doe") || strings.Contains(text, "HIV positive") {
			t.Errorf("%s has the prompt's text", entry.Name())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
