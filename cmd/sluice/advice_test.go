package main

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// untidyAgent says where an application puts what differs between its conversations.
type untidyAgent struct{ inSystem, inTool, inQuestion, ownTool bool }

// opening returns the first request of a conversation.
func (a untidyAgent) opening(conversation int) string {
	folder := func(has bool) string {
		if has {
			return fmt.Sprintf("/home/user%d/shop", 7919*conversation)
		}
		return "/srv/shop"
	}
	rules := func(about string, n int) (text string) {
		for i := range n {
			text += fmt.Sprintf("Always follow rule %d when a customer asks about %s.\n", i, about)
		}
		return text
	}
	const tool = `{"type":"function","function":{"name":%q,"description":%q}}`
	tools := []string{fmt.Sprintf(tool, "b", "It runs in "+folder(a.inTool)+" on this machine. "+rules("b", 4))}
	for _, name := range []string{"c", "d", "e"} {
		tools = append(tools, fmt.Sprintf(tool, name, rules(name, 12)))
	}
	if a.ownTool {
		tools = append(tools, fmt.Sprintf(tool, fmt.Sprint("a", conversation), "Looks it up."))
	}
	question := fmt.Sprint("Where is parcel ", conversation, "?")
	if a.inQuestion {
		question = "Notes for " + folder(true) + "\n" + rules("notes", 60) + "\n" + question
	}
	body := fmt.Sprintf(loggedChat, "You help.\nWorking directory: "+folder(a.inSystem)+"\n"+rules("parcels", 80), question)
	return `{"tools":[` + strings.Join(tools, ",") + "]," + body[1:]
}

func TestTheAdvisedCommandSavesWhatTheReportSays(t *testing.T) {
	for name, c := range map[string]struct {
		agent            untidyAgent
		toolsFirst       bool
		learned, advised int
	}{
		"system text and a tool":              {untidyAgent{inSystem: true, inTool: true}, false, 2, 2},
		"system text behind a tool":           {untidyAgent{inSystem: true, inTool: true}, true, 2, 2},
		"system text and the first message":   {untidyAgent{inSystem: true, inQuestion: true}, true, 2, 2},
		"a tool of its own before the system": {untidyAgent{ownTool: true}, true, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 1000, OutputTokens: 1, ToolsFirst: c.toolsFirst})
			g := gatewaytest.Start(t, `models: {m: {backends: [{url: %q, reports_cache: true}]}}`, backend.URL)
			conversations := 0
			uncached := func(more int) (tokens int64) {
				for range more {
					conversations++
					tokens = g.Record(g.Post("/v1/chat/completions", c.agent.opening(conversations)).ID()).Tokens.Uncached()
				}
				return tokens
			}
			gatewaytest.Eventually(t, "the chat template is known", func() bool {
				return strings.Contains(sluice(t, "status", "--admin", g.AdminURL), "keeps a later system message")
			})
			uncached(4)
			gatewaytest.Eventually(t, "the templates are learned", func() bool { return len(g.Status().Rules) == c.learned })
			before := uncached(1)

			var report struct {
				Templates []struct {
					Tokens   int64  `json:"estimated_saving_tokens"`
					SwitchOn string `json:"switch_on"`
				}
			}
			text := sluice(t, "report", "misses", "--admin", g.AdminURL, "--format", "json")
			succeed(t, json.Unmarshal([]byte(text), &report))
			if len(report.Templates) != c.advised || strings.Contains(text, "evicted") || strings.Contains(text, "Put the text") {
				t.Fatalf("the report is %s", text)
			}
			var estimated int64
			for _, template := range report.Templates {
				if estimated += template.Tokens; template.Tokens == 0 {
					t.Errorf("a template has no part of the saving: %s", text)
				}
			}
			sluice(t, append(strings.Fields(report.Templates[0].SwitchOn)[1:], "--admin", g.AdminURL)...)
			if saved := before - uncached(2); math.Abs(float64(estimated-saved)) > 0.15*float64(saved) {
				t.Errorf("%d tokens were estimated, and %d saved", estimated, saved)
			}
		})
	}
}
