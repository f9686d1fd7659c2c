package main

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestRulesAndMisses(t *testing.T) {
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 1000, OutputTokens: 1})
	g := gatewaytest.Start(t, `models: {m: {backends: [{url: %q, reports_cache: true}], standardize: auto}}`, backend.URL)
	_, log := exits(t, 0, "rules", "--admin", g.AdminURL)
	wantText(t, log, "No rules")
	for minute := range 4 {
		g.Post("/v1/chat/completions", agentRequest(fmt.Sprint("10:1", minute), "ab", "q"))
	}
	gatewaytest.Eventually(t, "a template is learned", func() bool { return len(g.Status().Rules) == 1 })
	id := g.Status().Rules[0].ID
	wantText(t, sluice(t, "status", "--admin", g.AdminURL), id, "Now: {time}")
	wantText(t, sluice(t, "rules", "off", id, "--admin", g.AdminURL), " off ")
	wantText(t, sluice(t, "rules", "list", "--format", "json", "--admin", g.AdminURL), `"enabled":false`)
	_, log = exits(t, exitFailure, "rules", "on", "nothing", "--admin", g.AdminURL)
	wantText(t, log, "no rule")

	g.Records(4)
	wantText(t, sluice(t, "report", "misses", "--data-dir", g.DataDir, "--format", "csv"),
		"team,model,cause,requests,lost_tokens,lost_usd,suggestion\ndefault,m,volatile_line,3,", "moves 'Now: {time}': sluice rules on "+id)
}

func TestCheckWarnsWhereTeamsShareACache(t *testing.T) {
	const yaml = "models: {m: {backends: [{url: %q, %s}]}}\nteams: {a: {keys: [a]}, b: {keys: [b]}}"
	wantText(t, sluice(t, "check", "--config", writeConfig(t, yaml, "http://gpu", "engine: llamacpp")), "warning: m on gpu:80: teams share", "ignores cache_salt")

	honest, _ := gatewaytest.Simulated(t, engine.Config{Speed: 1000})
	wantText(t, sluice(t, "check", "--probe", "--config", writeConfig(t, yaml, honest.URL, "")), "ok: m on")
	deaf := gatewaytest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":[{"id":"m","owned_by":"vllm"}],"usage":{"prompt_tokens":1000,"prompt_tokens_details":{"cached_tokens":990}}}`)
	}))
	wantText(t, sluice(t, "check", "--probe", "--config", writeConfig(t, yaml, deaf.URL, "")), "warning: m on", "ignores cache_salt")
}
