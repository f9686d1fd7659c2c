package control

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/internal/config"
)

func TestATemplateReadsAsOnWhereItIsApplied(t *testing.T) {
	const yaml = `
models:
  a: {backends: ["http://127.0.0.1:1"], standardize: %s}
  b: {backends: ["http://127.0.0.1:2"], standardize: %s}`
	for _, c := range []struct {
		a, b  string
		state learned.State
		want  string // the state, whether it is enabled, its models, and those for which it is only suggested
	}{
		{"auto", "auto", learned.Learned, "on true [a b] []"},
		{"auto", "safe", learned.Learned, "on true [a] [b]"},
		{"safe", "off", learned.Learned, "suggested false [a] []"},
		{"auto", "safe", learned.On, "on true [a b] []"},
		{"off", "off", learned.On, "on true [] []"},
		{"auto", "safe", learned.Off, "off false [a b] []"},
	} {
		cfg, err := config.Parse("sluice.yaml", fmt.Appendf(nil, yaml, c.a, c.b), config.Overrides{})
		must(t, err)
		rule := describeTemplate(cfg, &templateAt(noon, 3, c.state, "").Templates[0])
		equal(t, fmt.Sprint(c.state, " under ", c.a, " and ", c.b), fmt.Sprintf("%s %v %v %v", rule.State, rule.Enabled, rule.Models, rule.SuggestedFor), c.want)
		equal(t, "the rest", fmt.Sprintf("%s, %s %d %v", rule.Pattern, rule.Source, rule.Version, rule.Slots), "Time: {time}, system 3 [{Time: {time} request false}]")
	}
}

func TestATemplatesSwitchIsStoredAnnouncedAndAudited(t *testing.T) {
	store := newLedger(t)
	n := restoredNode(t, store, minute(1))
	n.Merge(templateAt(noon, 1, learned.Learned, ""))
	_, err := n.Rules.Switch(t.Context(), "t1", true, "ann")
	must(t, err)

	want := asJSON(templateAt(minute(1), 1, learned.On, "ann"))
	equal(t, "announced", asJSON(n.announced), want)
	equal(t, "audited", strings.Join(n.audited, "|"), "Rule t1 of team t was switched on. It is applied in the modes safe and auto.")
	restored := restoredNode(t, store, minute(2)).All()
	restored.Salt, restored.AllKeys = nil, false
	equal(t, "restored", asJSON(restored), want)
}

// Until then, the gateway can't know what operators have switched off.
func TestTemplatesAreNotChangedUntilTheLedgerHasBeenRead(t *testing.T) {
	n := newNode(t, newLedger(t), noon)
	n.restoreFromCopy()
	n.Merge(templateAt(noon, 1, learned.Learned, ""))
	_, err := n.Rules.Switch(t.Context(), "t1", false, "ann")
	equal(t, "refused before", err != nil, true)
	must(t, n.restoreFromLedger(t.Context(), time.Minute))
	_, err = n.Rules.Switch(t.Context(), "t1", false, "ann")
	must(t, err)
}
