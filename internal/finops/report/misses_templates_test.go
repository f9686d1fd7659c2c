package report

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/diagnose"
	"github.com/sluice-gateway/sluice/cache/induce"
	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

var learnedAt = time.Date(2026, 3, 10, 9, 30, 0, 0, time.UTC)

// clockAdviser knows of one template of team a, and of the line that it moves. With no mode it has no configuration.
func clockAdviser(mode config.StandardizeMode, state learned.State) adviser {
	form := induce.Form{
		Segments: []induce.Segment{{Len: 206}, {Len: 3000}},
		Slots:    []induce.Slot{{Shape: induce.Line, Kind: induce.Time, Freedom: induce.Free, Before: 6, Label: "Time:"}},
	}
	a := adviser{
		lines: map[string]cache.VolatileLine{"line": {ID: "line", State: cache.Seen, Pattern: cache.Pattern{Fixed: []string{"Time: ", ""}, Slots: []cache.Slot{cache.SlotTime}}}},
		templates: indexTemplates(map[string]learned.Template{
			"t1": {ID: "t1", Team: "a", Source: learned.System, Form: form, PerRequest: 1, State: state, Learned: learnedAt, Since: learnedAt},
		}),
	}
	if mode != "" {
		a.cfg = &config.Config{Models: []*config.Model{{Name: "m", Standardize: config.Standardize{Mode: mode}}}}
	}
	return a
}

func TestAMissGetsItsTemplatesRemedy(t *testing.T) {
	const safe, auto = config.StandardizeSafe, config.StandardizeAuto
	for name, c := range map[string]struct {
		mode                config.StandardizeMode
		state               learned.State
		line, team, holdout string
		later               time.Duration
		want                remedy
	}{
		"with its template waiting":      {mode: safe, state: learned.Learned, line: "t1", want: switchRuleOn},
		"with no configuration":          {state: learned.Learned, line: "t1", want: switchRuleOn},
		"with its template off":          {mode: auto, state: learned.Off, line: "t1", want: switchRuleOn},
		"before its template was on":     {mode: safe, state: learned.On, line: "t1", want: alreadyMoved},
		"before the mode was auto":       {mode: auto, state: learned.Learned, line: "t1", want: alreadyMoved},
		"where no template acts":         {mode: config.StandardizeOff, state: learned.On, line: "t1", want: standardizeOn},
		"while its template was learned": {mode: auto, state: learned.Learned, want: alreadyMoved},
		"then, in a mode not known":      {state: learned.Learned, want: movedIfAuto},
		"of its line, long before":       {mode: auto, state: learned.Learned, line: "line", later: -48 * time.Hour, want: alreadyMoved},
		"of something else, long after":  {mode: auto, state: learned.Learned, later: 3 * time.Hour, want: byCause},
		"of another team":                {mode: safe, state: learned.Learned, line: "t1", team: "b", want: byCause},
		"in the holdout":                 {mode: safe, state: learned.Learned, holdout: "true", later: 3 * time.Hour, want: heldOut},
	} {
		miss := rollup.Group{Start: learnedAt.Add(c.later), Sums: rollup.Sums{LostTokens: 1000}}
		miss.Labels = meter.Labels{
			meter.DimTeam: "a" + c.team, meter.DimModel: "m", meter.DimCause: string(diagnose.SystemChanged), meter.DimLine: c.line, meter.DimHoldout: c.holdout,
		}
		if got := clockAdviser(c.mode, c.state).advise(&miss).remedy; got != c.want {
			t.Errorf("a miss %s has the remedy %d, want %d", name, got, c.want)
		}
	}
}

func TestAWaitingTemplateIsShownWithItsSavings(t *testing.T) {
	// Each call took 500 ms to its first token, of which 80 were in the queue and 20 a step of decoding.
	miss := rollup.Group{Labels: meter.Labels{meter.DimTeam: "a", meter.DimModel: "m", meter.DimLine: "t1"}, Sums: rollup.Sums{
		Requests: 2, PromptTokens: 2200, CachedTokens: 200, LostTokens: 1500, Lost: 1_350_000,
		FirstTokens: 2, TTFTMicros: 1_000_000, Dispatched: 2, QueueMicros: 160_000, Paced: 2, TBTMicros: 40_000,
	}}
	var text strings.Builder
	out := bufio.NewWriter(&text)
	clockAdviser(config.StandardizeSafe, learned.Learned).templatesAnnex([]rollup.Group{miss}).align(out)
	out.Flush()
	const want = `rule                      t1
team                      a
requests                  2
estimated_saving_tokens   1500
estimated_saving_usd      0.00135
ttft_mean_ms              500
estimated_ttft_saving_ms  300
before                    200 B of fixed text → Time: {time} → 3.0 kB of fixed text → tools → history → question
after                     3.2 kB of fixed text → tools → history → Time: {time} (lasts a request) → question
together_with             -
switch_on                 sluice rules on t1
`
	if text.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &text, want)
	}
}

func TestTemplatesShareASavingAndAreSwitchedOnTogether(t *testing.T) {
	a := clockAdviser(config.StandardizeSafe, learned.Learned)
	for id, state := range map[string]learned.State{"t2": learned.Learned, "t3": learned.On, "t4": learned.Off} {
		other := *a.templates["a"][0]
		other.ID, other.State = id, state
		a.templates["a"] = append(a.templates["a"], &other)
	}
	miss := func(line string, tokens int64) rollup.Group {
		return rollup.Group{
			Labels: meter.Labels{meter.DimTeam: "a", meter.DimModel: "m", meter.DimLine: line},
			Sums:   rollup.Sums{Requests: 1, LostTokens: tokens, Lost: meter.USD(1000 * tokens)},
		}
	}
	table := a.templatesAnnex([]rollup.Group{miss("t1:7+t2:3", 1001), miss("t1", 50), miss("t3:5+t2:2+tgone:2+t4:1", 100)})
	var got []string
	for _, row := range table.rows {
		got = append(got, fmt.Sprint(row[0], "|", row[2], "|", row[3], "|", row[4], "|", row[len(row)-1]))
	}
	want := []string{"t1|2|750|0.0007507|sluice rules on t1 t2", "t2|2|321|0.0003203|sluice rules on t2 t1", "t4|1|10|0.00001|sluice rules on t4 t2"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAdviceGoesByWhatWasFound(t *testing.T) {
	for _, c := range []struct {
		cause diagnose.Cause
		lines []string // of one row, the greatest loss first
		says  string
		gains bool
	}{
		{diagnose.SystemChanged, []string{diagnose.NoTemplate}, "no setting prevents", false},
		{diagnose.SystemChanged, []string{diagnose.ChatArguments}, "reasoning_effort", false},
		{diagnose.SystemChanged, []string{diagnose.NotStandardized}, "Turn standardising on", true},
		{diagnose.SystemChanged, []string{"tforgotten"}, "see sluice rules", true},
		{diagnose.SystemChanged, []string{"", diagnose.NoTemplate}, "no setting prevents", true},
		{diagnose.NewPrompt, []string{"", diagnose.NotStandardized}, "nothing was lost", true},
	} {
		var row missRow
		for i, line := range c.lines {
			miss := rollup.Group{Labels: meter.Labels{meter.DimCause: string(c.cause), meter.DimLine: line}, Sums: rollup.Sums{LostTokens: int64(9 - i)}}
			row.add(adviser{}.advise(&miss))
		}
		slices.SortFunc(row.advice, (*advice).compare)
		text := suggestion(c.cause, row.advice)
		if !strings.Contains(text, c.says) || strings.Contains(text, "Keep the") || strings.Contains(text, "Put the") || (row.gainable.LostTokens > 0) != c.gains {
			t.Errorf("%s with %q has %d to gain, and says: %s", c.cause, c.lines, row.gainable.LostTokens, text)
		}
	}
}
