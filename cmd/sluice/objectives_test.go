package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestABurnIsReportedAlertedAndAudited(t *testing.T) {
	t.Parallel()
	slack := gatewaytest.Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	gone := gatewaytest.Serve(t, http.NotFoundHandler())
	g := startGateway(t, "classes: {standard: {slo: {ttft: none, total: 1ns, target: 0.95}}}\nwebhooks: ["+slack.URL+"/SECRET, "+gone.URL+"/SECRET]")
	admin := "--admin=" + g.AdminURL
	_, log := exits(t, 0, "report", "slo", "--fail-on-breach", admin)
	wantText(t, log, "No call")

	for range 10 {
		ask(t, g, "red", "big")
	}
	gatewaytest.Eventually(t, "the alert is sent", func() bool {
		state := g.Status()
		return len(state.Alerts) == 1 && state.Webhooks[0].Sent == 1 && state.Webhooks[1].Dropped == 1
	})
	wantText(t, slack.Requests()[0].Body, "Class standard is burning its latency error budget: 10 of 10 calls", `"alert":"raised"`)
	state := sluice(t, "status", admin)
	wantText(t, state, "ALERT: class standard", "webhook webhook-1: 1 sent", "FAILING since", "404")
	wantText(t, sluice(t, "report", "slo", admin), "MISSED")
	for _, format := range []string{"table", "json", "csv"} {
		out, log := exits(t, exitFailure, "report", "slo", "--fail-on-breach", "--format", format, admin)
		wantText(t, out+log, "standard", "objectives in breach: 1 of 2")
	}
	exits(t, exitUsage, "report", "usage", "--fail-on-breach", admin)
	if all := state + g.Log() + sluice(t, "status", "--format=json", admin); strings.Contains(all, "SECRET") {
		t.Errorf("a webhook's URL is in %s", all)
	}

	g = g.Restart()
	gatewaytest.Eventually(t, "the alert is taken up", func() bool { return len(g.Status().Alerts) == 1 })
	g.Shutdown(t.Context())
	if entries := sluice(t, "audit", "--kind=burn", "--format=json", "--data-dir", g.DataDir); strings.Count(entries, "\n") != 1 || len(slack.Requests()) != 1 {
		t.Errorf("%d events were sent, and the audit log has:\n%s", len(slack.Requests()), entries)
	}

	// With no gateway, the targets are those that it last had, or else the file's.
	wantText(t, sluice(t, "report", "slo", "--format=json", "--data-dir", g.DataDir), `"latency_target":0.95,`)
	lenient := writeConfig(t, "data_dir: %q\nclasses: {standard: {slo: {ttft: none, tbt: none}}}\nwebhooks: ['${UNSET}']", g.DataDir)
	wantText(t, sluice(t, "report", "slo", "--fail-on-breach", "--format=json", "--config", lenient), `"latency_target":null,`)
}

func TestAuditOfReloadsAndRules(t *testing.T) {
	t.Parallel()
	const yaml = "models: {m: {backends: [%q], standardize: auto}}\nadmin: {tokens: [{name: oncall, role: operator, token: op}]}\n"
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
	receiver := gatewaytest.Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	g := gatewaytest.Start(t, yaml, backend.URL)
	flags := []string{"--admin", g.AdminURL, "--token", "op"}
	audit := func(args ...string) []string { return append(append([]string{"audit"}, flags...), args...) }

	g.WriteConfig(yaml+"webhooks: [{url: %q, events: rule}]", backend.URL, receiver.URL)
	g.Do(http.MethodPost, g.AdminURL+"/api/v1/reload", "", "Authorization", "Bearer op")
	for _, minute := range "01234567" {
		g.Post("/v1/chat/completions", `{"model":"m","max_tokens":1,"messages":[{"role":"system","content":"Current time: 10:0`+
			string(minute)+`\nYou help the customers of a furniture shop with their orders and deliveries."},{"role":"user","content":"hi"}]}`)
	}
	gatewaytest.Eventually(t, "a rule is learned", func() bool { return len(g.Status().Rules) == 1 })
	id := g.Status().Rules[0].ID
	sluice(t, append([]string{"rules", "off", id}, flags...)...)

	wantText(t, sluice(t, audit()...), "rule    sluice  Rule "+id+" of team default was learned.", "reload  oncall  The configuration was reloaded")
	out, log := exits(t, 0, audit("--by=oncall", "--limit=1")...)
	wantText(t, out+log, "was switched off.", "older entries")
	_, log = exits(t, exitUsage, audit("--kind=fire")...)
	wantText(t, log, "burn, budget, level")

	g.Shutdown(t.Context())
	wantText(t, g.Log(), "audit=reload by=oncall")
	if sent := receiver.Requests(); len(sent) != 2 || !strings.Contains(sent[1].Body, "switched off. (by oncall)") {
		t.Errorf("the webhook got %+v", sent)
	}
}
