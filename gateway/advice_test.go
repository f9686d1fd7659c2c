package gateway_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// untidiness spoils one turn of a conversation. Its values all have "secret" or digits in them.
type untidiness func(c *agentCall, w writer, conversation, turn int)

func secretFolder(conversation int) string {
	return fmt.Sprintf("/home/secret%d/src/app-%x", conversation, 977*conversation)
}

func reading(conversation, turn int) string {
	return fmt.Sprintf("2026-03-01 %02d:%02d:%02d", 10+turn, conversation%60, (7*conversation+turn)%60)
}

var untidinesses = map[string]untidiness{
	"a clock": func(c *agentCall, _ writer, conversation, turn int) {
		c.system = slices.Insert(c.system, 3, "Current time: "+reading(conversation, turn))
	},
	"a folder": func(c *agentCall, _ writer, conversation, _ int) {
		c.system = slices.Insert(c.system, 3, "Working directory: "+secretFolder(conversation))
	},
	"long passages": func(c *agentCall, w writer, _, _ int) {
		c.system = slices.Insert(c.system, 3, "<context>", "secret "+w.words(200, 200), w.words(200, 200), "</context>")
	},
	"a folder in a tool": func(c *agentCall, _ writer, conversation, _ int) {
		c.tools[0].description += ". The folder is " + secretFolder(conversation) + " on this machine."
	},
	"a tool that comes and goes": func(c *agentCall, _ writer, conversation, _ int) {
		c.tools = append(c.tools, agentTool{name: fmt.Sprint("a_secret", conversation), description: "Looks it up."})
	},
	"a clock in the first message": func(c *agentCall, _ writer, conversation, turn int) {
		c.turns[0] = "Current time: " + reading(conversation, turn) + "\n" + strings.Join(c.system[2:], "\n") + "\n\nQuestion: " + c.turns[0]
		c.system = c.system[:2]
	},
}

type templateAdvice struct {
	Rule, Before, After string
	SwitchOn            string  `json:"switch_on"`
	Tokens              int64   `json:"estimated_saving_tokens"`
	USD                 float64 `json:"estimated_saving_usd"`
}

// advisedTraffic is one application's conversations, which are all of about one size.
type advisedTraffic struct {
	rig
	writer
	base          agentCall
	spoil         untidiness
	conversations int
	// lost adds up the records that name each template.
	lost map[string]int64
}

// converse returns the tokens that missed in some new conversations, and those that were blamed on templates.
func (a *advisedTraffic) converse(conversations int) (uncached, blamed int64) {
	var ids []string
	for range conversations {
		a.conversations++
		turns := []string{a.words(30, 30)}
		for turn := range 4 {
			call := a.base.clone()
			call.turns = slices.Clone(turns)
			a.spoil(&call, a.writer, a.conversations, turn)
			ids = append(ids, answered(a.t, a.Post(chatPath, call.String())).ID())
			turns = append(turns, a.words(150, 150), a.words(30, 30))
		}
	}
	for _, id := range ids {
		r := a.Record(id)
		uncached += r.Tokens.Uncached()
		if strings.HasPrefix(r.MissLine, "t") {
			blamed += r.LostTokens
			a.lost[r.MissLine] += r.LostTokens
		}
	}
	return uncached, blamed
}

func (a *advisedTraffic) advice() (templates []templateAdvice, text string) {
	var report struct{ Templates []templateAdvice }
	text = a.Do(http.MethodGet, a.AdminURL+"/api/v1/reports/misses", "").Body
	must(a.t, json.Unmarshal([]byte(text), &report))
	return report.Templates, text
}

func TestATemplateSavesWhatWasEstimated(t *testing.T) {
	t.Parallel()
	for name, spoil := range untidinesses {
		t.Run(name+", tools last", func(t *testing.T) { checkEstimate(t, spoil, false) })
		t.Run(name+", tools first", func(t *testing.T) { checkEstimate(t, spoil, true) })
	}
}

func checkEstimate(t *testing.T, spoil untidiness, toolsFirst bool) {
	t.Parallel()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 1000, ToolsFirst: toolsFirst})
	g, w := start(t, `models: {m: {backends: [{url: %q, reports_cache: true}], `+price+`}}`, backend.URL), newWriter(1)
	a := advisedTraffic{rig: g, writer: w, base: agentCall{model: "m"}, spoil: spoil, lost: map[string]int64{}}
	for i := range 12 {
		a.base.system = append(a.base.system, w.words(40, 40)+".")
		a.base.tools = append(a.base.tools, agentTool{name: fmt.Sprintf("tool_%02d", i), description: w.words(20, 20)})
	}
	a.converse(6)
	g.await("a template has been learned", func() bool { return len(g.Status().Rules) > 0 })
	a.converse(2)
	before, estimated := a.converse(4)

	templates, text := a.advice()
	if len(templates) == 0 {
		t.Fatalf("the report has no template: %s", text)
	}
	best := templates[0]
	equal(t, "tokens", best.Tokens, a.lost[best.Rule])
	equal(t, "dollars", fmt.Sprintf("%.9f", best.USD), fmt.Sprintf("%.9f", float64(best.Tokens)*0.9/1e6))
	equal(t, "command", best.SwitchOn, "sluice rules on "+best.Rule)
	equal(t, "the prompt is reordered", best.Before != best.After, true)
	lacks(t, "report", text, "secret")
	for _, template := range templates {
		equal(t, "status", g.Do(http.MethodPut, g.AdminURL+"/api/v1/rules/"+template.Rule, `{"enabled":true}`).Status, http.StatusOK)
	}

	a.converse(1)
	after, blamed := a.converse(4)
	saved := before - after
	t.Logf("%d tokens were estimated and %d saved, by\n%s\n%s", estimated, saved, best.Before, best.After)
	if saved <= 0 || math.Abs(float64(estimated-saved)) > 0.2*float64(saved) {
		t.Error("the estimate is more than a fifth out")
	}
	equal(t, "tokens blamed once it is on", blamed, 0)
	templates, text = a.advice()
	equal(t, "templates still waiting", len(templates), 0)
	lacks(t, "report once it is on", text, "sluice rules on")
}
