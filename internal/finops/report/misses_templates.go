package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/diagnose"
	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// templateIndex is the learned templates of each team, in the order of their ids.
type templateIndex map[string][]*learned.Template

func indexTemplates(all map[string]learned.Template) templateIndex {
	index := templateIndex{}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		// One from a later release may have a form that can't be shown.
		if t := all[id]; t.Source == learned.ToolSet || t.Valid() {
			index[t.Team] = append(index[t.Team], &t)
		}
	}
	return index
}

func (x templateIndex) first(g *rollup.Group, fits func(*learned.Template) bool) *learned.Template {
	team := x[g.Labels[meter.DimTeam]]
	if i := slices.IndexFunc(team, fits); i >= 0 {
		return team[i]
	}
	return nil
}

// named returns the template that some misses' records name, or nil.
func (x templateIndex) named(g *rollup.Group) *learned.Template {
	return x.first(g, func(t *learned.Template) bool { return t.ID == g.Labels[meter.DimLine] })
}

// likely returns the template that some misses are probably of, though they do not name it. A record
// can't name one that is still being learned, nor one that has just changed the prompt by being switched.
// The line is the one that they do name, if any.
func (x templateIndex) likely(g *rollup.Group, line cache.VolatileLine) *learned.Template {
	return x.first(g, func(t *learned.Template) bool {
		if line.ID != "" {
			return movesLine(t, line) && g.Start.Before(settledAfter(slices.MaxFunc([]time.Time{t.Learned, t.Since}, time.Time.Compare)))
		}
		around := func(change time.Time) bool {
			return !g.Start.Before(unsettledBefore(change)) && g.Start.Before(settledAfter(change))
		}
		return mends(t, g) && (around(t.Learned) || around(t.Since))
	})
}

// mends reports whether templates of this one's source prevent misses of the group's cause.
func mends(t *learned.Template, g *rollup.Group) bool {
	switch cause := diagnose.Cause(g.Labels[meter.DimCause]); t.Source {
	case learned.System, learned.LateSystem:
		return cause == diagnose.Volatile || cause == diagnose.SystemChanged
	case learned.Tool, learned.ToolSet:
		return cause == diagnose.ToolsChanged
	default:
		return cause == diagnose.HistoryRewritten
	}
}

func movesLine(t *learned.Template, line cache.VolatileLine) bool {
	for i, slot := range t.Slots {
		if t.Source == learned.System && t.Moves(i) && slot.Label != "" && strings.Contains(line.Pattern.String(), slot.Label) {
			return true
		}
	}
	return false
}

// templateRemedy judges a template by the settings of the team and model that some misses are of.
func (a adviser) templateRemedy(t *learned.Template, g *rollup.Group) remedy {
	settings, known := a.settings(g.Labels[meter.DimTeam], g.Labels[meter.DimModel])
	switch {
	case known && settings.Mode == config.StandardizeOff:
		return standardizeOn
	case t.AppliesIn(settings.Mode == config.StandardizeAuto):
		return alreadyMoved
	case !known && t.State == learned.Learned && t.ID != g.Labels[meter.DimLine]:
		return movedIfAuto // only a record that names it shows that it was not applied
	}
	return switchRuleOn
}

func switchOnCommand(t *learned.Template) string { return "sluice rules on " + t.ID }

func templateSuggestion(t *learned.Template, r remedy) string {
	switch r {
	case alreadyMoved:
		return fmt.Sprintf("Nothing to do: the template %s now takes care of '%s'.", t.ID, t)
	case movedIfAuto:
		return fmt.Sprintf("The mode auto now takes care of '%s'. In the mode safe, switch on its template: %s", t, switchOnCommand(t))
	case standardizeOn:
		return fmt.Sprintf("Turn standardising on, as no template acts while its mode is off. The template %s moves '%s'.", t.ID, t)
	default:
		return fmt.Sprintf("Switch on the learned template that moves '%s': %s", t, switchOnCommand(t))
	}
}

// templatesAnnex lists the templates that wait to be switched on, with what each would have saved, the most first.
func (a adviser) templatesAnnex(parts []rollup.Group) annex {
	savings := map[*learned.Template]*rollup.Sums{}
	for i := range parts {
		part := &parts[i]
		named := a.templates.named(part)
		if named == nil || a.templateRemedy(named, part) != switchRuleOn {
			continue
		}
		// A prompt's loss is counted under its first template, so the team's others may be needed too.
		for _, t := range a.templates[named.Team] {
			if r := a.templateRemedy(t, part); savings[t] == nil && (r == switchRuleOn || r == movedIfAuto) {
				savings[t] = new(rollup.Sums)
			}
		}
		savings[named].Add(part.Sums)
	}
	t := new(table)
	for _, template := range slices.SortedFunc(maps.Keys(savings), func(x, y *learned.Template) int {
		return cmp.Or(byLoss(rollup.Group{Sums: *savings[x]}, rollup.Group{Sums: *savings[y]}), cmp.Compare(x.ID, y.ID))
	}) {
		fields := templateFields(template, *savings[template])
		if t.columns == nil {
			for _, f := range fields {
				t.columns = append(t.columns, f.column)
			}
		}
		t.addFields(nil, fields)
	}
	t.upright = true
	return annex{"templates", t}
}

func templateFields(t *learned.Template, missed rollup.Sums) []field {
	before, after := t.Preview()
	tokens, usd := null, null
	if missed.Requests > 0 {
		tokens, usd = count(missed.LostTokens), ifPriced(missed, missed.Lost)
	}
	return []field{
		textField("rule", label(t.ID)),
		textField("team", label(t.Team)),
		numberField("requests", count(missed.Requests)),
		numberField("estimated_saving_tokens", tokens),
		numberField("estimated_saving_usd", usd),
		numberField("ttft_mean_ms", meanTTFT.value(missed)),
		numberField("estimated_ttft_saving_ms", decimal(ttftSaving(missed), 1)),
		textField("before", label(before)),
		textField("after", label(after)),
		textField("switch_on", label(switchOnCommand(t))),
	}
}

// ttftSaving estimates how many milliseconds sooner the mean first token would have come. It takes prefill
// to be the TTFT less the queue and one step of decoding, and to be in proportion to the uncached tokens.
func ttftSaving(s rollup.Sums) meter.Opt[float64] {
	if s.FirstTokens == 0 || s.UncachedTokens() <= 0 {
		return meter.Opt[float64]{}
	}
	prefill := s.TTFTMicros/s.FirstTokens - s.QueueMicros/max(s.Dispatched, 1) - s.TBTMicros/max(s.Paced, 1)
	return meter.Some(float64(max(prefill, 0)) / 1000 * min(float64(s.LostTokens)/float64(s.UncachedTokens()), 1))
}
