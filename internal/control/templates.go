package control

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
)

// templateKeeper is the [learned.Keeper] that stores templates, and tells the other gateways of them.
type templateKeeper struct{ env }

func (k templateKeeper) Keep(t learned.Template, justLearned bool) {
	k.keeper.publish(state.Set{Templates: []learned.Template{t}})
	if justLearned {
		// Its labels are left out: they are prompt text, and entries go to the log and to webhooks.
		text := fmt.Sprintf("Rule %s of team %s was learned. %s", t.ID, t.Team, whereApplied[t.State])
		k.audit(audit.Entry{Kind: audit.Rule, By: audit.Automatic, Team: t.Team, Text: text})
	}
}

func (k templateKeeper) Forget(id string) { state.Templates.Delete(k.keeper.store.KV(), id) }

// whereApplied says what each state of a template means. A new one can take over an operator's switch from one that it resembles.
var whereApplied = map[learned.State]string{
	learned.Learned: "It is applied in the mode auto, and only suggested in safe.",
	learned.On:      "It is applied in the modes safe and auto.",
	learned.Off:     "It is not applied.",
}

// describeTemplate shows a template as a rule. One that nobody has switched
// is on if its team has a model in the mode auto, and is otherwise suggested.
func describeTemplate(cfg *config.Config, t *learned.Template) status.Rule {
	rule := status.Rule{
		ID: t.ID, Team: t.Team, Pattern: t.String(), Since: t.Since.Truncate(time.Second), By: t.By,
		Source: string(t.Source), Version: t.Version, Slots: describeSlots(t),
	}
	rule.Models = modelsWhere(cfg, t.Team, func(s config.Standardize) bool { return s.Mode != config.StandardizeOff && s.Holdout.Value < 1 })
	inAuto := modelsWhere(cfg, t.Team, func(s config.Standardize) bool { return s.Mode == config.StandardizeAuto && s.Holdout.Value < 1 })
	switch {
	case t.State == learned.On:
		rule.State = status.RuleOn
	case t.State != learned.Learned:
		rule.State = status.RuleOff
	case len(inAuto) == 0:
		rule.State = status.RuleSuggested
	default:
		rule.SuggestedFor = slices.DeleteFunc(rule.Models, func(model string) bool { return slices.Contains(inAuto, model) })
		rule.State, rule.Models = status.RuleOn, inAuto
	}
	rule.Enabled = rule.State == status.RuleOn
	return rule
}

// describeSlots lists the slots whose values move.
func describeSlots(t *learned.Template) (slots []status.Slot) {
	for i := range t.Slots {
		if !t.Moves(i) {
			continue
		}
		slot := status.Slot{Pattern: t.Masked(i), Lifetime: status.LastsConversation, KeepsRole: t.Source != learned.UserMessage && t.KeepsRole(i)}
		if t.ChangesPerRequest(i) {
			slot.Lifetime = status.LastsRequest
		}
		slots = append(slots, slot)
	}
	return slots
}
