package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/explain"
)

func writeRequest(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "request.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

var instructions = strings.Repeat(`Be kind to the customer.\n`, 40)

func agentRequest(time, tools string, turns ...string) string {
	messages := fmt.Sprintf(`{"role":"system","content":"You help.\nNow: %s\n%s"}`, time, instructions)
	for i, turn := range turns {
		messages += fmt.Sprintf(`,{"role":%q,"content":"%s"}`, [...]string{"user", "assistant"}[i%2], strings.Repeat(turn+" ", 100))
	}
	var definitions []string
	for _, name := range tools {
		definitions = append(definitions, fmt.Sprintf(`{"function":{"name":"%c","description":"%s"}}`, name, strings.Repeat("x", 400)))
	}
	return fmt.Sprintf(`{"model":"m","messages":[%s],"tools":[%s]}`, messages, strings.Join(definitions, ","))
}

func TestExplainFindsWhereTwoRequestsPart(t *testing.T) {
	first := writeRequest(t, agentRequest("10:00", "abc", "q", "a", "r"))
	for _, c := range []struct {
		second, where string
		causes        string // as sent, standardised, and with the suggested rules
	}{
		{agentRequest("10:00", "abc", "q", "a", "r", "b", "s"), "", "/"},
		{agentRequest("10:00", "abc", "z"), "message 1 after the system text", "/"},
		{agentRequest("10:00", "acb", "q", "a", "r"), "tool 2", "tool_order/"},
		{agentRequest("10:00", "ab", "q", "a", "r"), "tool 3", "tools_changed/tools_changed"},
		{agentRequest("10:07", "cba", "q", "a", "r", "b", "s"), "line 2 of the system text", "volatile_line/volatile_line/"},
		{agentRequest("10:00", "abc", "q", "b", "r"), "message 2 after the system text", "history_rewritten/history_rewritten"},
		{strings.Replace(agentRequest("10:00", "abc", "q"), "You help.", "Sell.", 1), "line 1 of the system text", "system_changed/system_changed"},
		{strings.Replace(agentRequest("10:00", "abc", "q"), `"m"`, `"n"`, 1), "the model", "model_switched/model_switched"},
	} {
		var e explain.Explanation
		if err := json.Unmarshal([]byte(sluice(t, "explain", first, writeRequest(t, c.second), "--format", "json")), &e); err != nil {
			t.Fatal(err)
		}
		var causes []string
		for _, stage := range []*explain.Comparison{e.Before, e.After, e.WithRules} {
			if stage == nil {
				continue
			}
			causes = append(causes, stage.Cause)
			if (stage.Lost > 100) != (stage.Cause != "") || stage.Cached+stage.Lost > stage.Tokens {
				t.Errorf("%s: %+v", c.causes, stage)
			}
		}
		if e.Before.Where != c.where || strings.Join(causes, "/") != c.causes {
			t.Errorf("they part at %q by %q, want %q by %q", e.Before.Where, causes, c.where, c.causes)
		}
	}
	wantText(t, sluice(t, "explain", first, writeRequest(t, agentRequest("10:07", "abc", "q"))),
		"A: Now: 10:00", "B: Now: 10:07", "{match: '^Now: .+$', action: move}", "(estimated)")
}

func TestExplainNeedsNoSecretsAndReadsFilesAsTheyAreSaved(t *testing.T) {
	config := writeConfig(t, `
models: {big: {aliases: [m], backends: [{url: http://gpu, api_key: "${UNSET}"}], standardize: {rules: [{match: ^Now, action: move}]}}}
teams: {a: {keys: ["${UNSET}"], standardize: {rules: [{match: ^Now, action: round, step: 1h}]}}}
templates: {help: {versions: {1: {text: Fixed.}}}}`)
	utf16 := "\xFF\xFE"
	for _, c := range agentRequest("10:07", "ba", "q") + "\r\n" {
		utf16 += string(c) + "\x00"
	}
	request := writeRequest(t, utf16)
	wantText(t, sluice(t, "explain", request, "--config", config), "tool_order", "move", "    Now: 10:07", "<system_context>")
	wantText(t, sluice(t, "explain", request, "--config", config, "--team", "a"), "round", "    Now: 10:00")
	named := writeRequest(t, `{"model":"m","input":"hi","prompt":{"id":"help"}}`)
	wantText(t, sluice(t, "explain", named, "--config", config), "/v1/responses", "help@1", `"instructions":"Fixed."`)

	for says, args := range map[string][]string{
		"not valid JSON": {writeRequest(t, `{"model":"m",}`)},
		"no prompt":      {writeRequest(t, `{"model":"m"}`)},
		"--config":       {named},
		`no team "b"`:    {request, "--config", config, "--team", "b"},
		"no such file":   {request, request + ".gone"},
	} {
		_, log := exits(t, exitFailure, append([]string{"explain"}, args...)...)
		wantText(t, log, says)
	}
}
