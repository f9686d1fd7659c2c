package main

import (
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestEndingOneOrderAndExportingASearch(t *testing.T) {
	t.Parallel()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 1000, OutputTokens: 1})
	g := gatewaytest.Start(t, `models: {m: {backends: [%q]}, n: {backends: [%[1]q]}}`, backend.URL)
	admin := "--admin=" + g.AdminURL

	sluice(t, "degrade", "m", "off", admin)
	sluice(t, "degrade", "m", "shed", "--class=batch", admin)
	wantText(t, sluice(t, "degrade", "m", "end", admin), "set m to off has ended", "m, for the class batch, is set to shed")
	_, log := exits(t, exitFailure, "degrade", "m", "end", admin)
	wantText(t, log, "has no order of its own")

	ask := func(model, task string) string {
		return g.Post("/v1/chat/completions", `{"model":"`+model+`","messages":[{"role":"user","content":"Hi"}]}`, "X-Sluice-Task", task).ID()
	}
	wanted, _, _ := ask("m", "a"), ask("m", "b"), ask("n", "a")
	g.Records(3)
	if rows := sluice(t, "export", "records", "--model=m", "--search=a", admin); strings.Count(rows, "req_") != 1 || !strings.Contains(rows, wanted) {
		t.Errorf("the export should have only %s:\n%s", wanted, rows)
	}
}
