package cache

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

type keptLines map[string]VolatileLine

func (k keptLines) Keep(line VolatileLine) { k[line.ID] = line }
func (k keptLines) Forget(id string)       { delete(k, id) }

// learnerRig runs system prompts past a Learner as the gateway does.
type learnerRig struct {
	Learner
	t    *testing.T
	sent map[[2]string]bool // by team and system text
	kept keptLines
	plan Plan
	last Resemblance // of the last text that was new
}

func newLearnerRig(t *testing.T, stored ...VolatileLine) *learnerRig {
	s := &learnerRig{t: t, sent: map[[2]string]bool{}, kept: keptLines{}, plan: Plan{Standardize: config.Standardize{Mode: config.StandardizeAuto}}}
	s.Start(s.kept)
	for _, line := range stored {
		s.Adopt(line)
	}
	return s
}

// send returns whether a line was moved.
func (s *learnerRig) send(team string, lines ...string) bool {
	r := scan(s.t, wire.Messages, fmt.Sprintf(`{"model":"m","system":%s,"messages":[{"role":"user","content":"hi"}]}`, jsonscan.Quote(strings.Join(lines, "\n"))))
	plan := s.plan
	plan.Learned = s.Moved(team)
	steps := standardizer.Standardize(r, &plan)
	system := r.Prompt.System()
	if key := [2]string{team, string(system[0].Content)}; !s.sent[key] { // only a new text is observed
		s.sent[key] = true
		s.last = s.Observe(SystemPrompt{Team: team, Messages: system, Plan: &plan})
	}
	return slices.Contains(steps, stepLearned)
}

// blamed returns the stored pattern of the line that the last new text was found to differ in.
func (s *learnerRig) blamed() string {
	if line, stored := s.kept[s.last.Change.Line]; stored {
		return line.Pattern.String()
	}
	return ""
}

// clockRule is a rule as an earlier release stored it, for the prompts that have the line role.
func clockRule(team string, state LineState) VolatileLine {
	pattern := mask(clock(0))
	return VolatileLine{ID: LineID(team, pattern), Team: team, Pattern: pattern, Anchors: []uint64{lineHash([]byte(role))}, State: state}
}

const (
	role   = "You are the support agent of a furniture shop."
	manner = "Answer in at most 50 words, and never promise a refund."
)

var names = []string{"Ann", "Bo", "Cy", "Di", "Ed", "Flo"}

func clock(i int) string { return fmt.Sprintf("Current time: 10:%02d", i%60) }

func TestAChangingLineIsNamedAndNeverBecomesARuleByItself(t *testing.T) {
	paragraph := strings.Repeat("A long paragraph. ", 20)
	for name, c := range map[string]struct {
		prompt func(i int) []string
		want   string
	}{
		"a clock": {func(i int) []string { return []string{clock(i), role, manner} }, "Current time: {time}"},
		"two lines": {func(i int) []string {
			return []string{clock(i), role, fmt.Sprintf("User u%d is signed in.", i), manner}
		}, "Current time: {time}"},
		"a name":        {func(i int) []string { return []string{role, "Customer: " + names[i%6], manner} }, "Customer: {text}"},
		"beside a name": {func(i int) []string { return []string{clock(i), role, "Customer: " + names[i%6], manner} }, "Current time: {time}"},
		"with a name": {func(i int) []string {
			return []string{role, manner, fmt.Sprintf("Customer: %s, order %d", names[i%6], i)}
		}, "Customer: {text}"},
		"two templates": {func(i int) []string { return []string{clock(i), manner, strings.Repeat(names[i%2], 200)} }, "Current time: {time}"},
		"a bare number": {func(i int) []string { return []string{role, "Balance:", fmt.Sprint(100 + i)} }, "{number}"},
		"a list":        {func(i int) []string { return []string{role, "- Order 7", fmt.Sprintf("- Order %d", 100+i)} }, "- Order {number}"},
		"the only line": {func(i int) []string { return []string{fmt.Sprintf("You are agent %d.", i)} }, "You are agent {number}."},

		"before new text": {func(i int) []string {
			return []string{clock(i), role, paragraph, fmt.Sprint("Score: ", i), strings.Repeat(names[i%6], 200+i)}
		}, "Current time: {time}"},
		"a bare time": {func(i int) []string { return []string{fmt.Sprintf("10:%02d Asia/%s", i, names[i%6]), role} }, "{time}"},
		"code":        {func(i int) []string { return []string{role, "```python", fmt.Sprint("retries = ", i), "```"} }, "retries = {number}"},

		"a paragraph":     {func(i int) []string { return []string{role, paragraph + clock(i)} }, ""},
		"unlike prompts":  {func(i int) []string { return []string{clock(i), paragraph + strings.Repeat("x", i)} }, ""},
		"a steady prompt": {func(int) []string { return []string{clock(0), role} }, ""},
	} {
		s := newLearnerRig(t)
		for i := range 12 {
			s.send("a", c.prompt(i)...)
		}
		if got := s.blamed(); got != c.want || len(s.Rules()) > 0 {
			t.Errorf("%s: blamed %q, want %q; the rules are %+v", name, got, c.want, s.Rules())
		}
	}
}

func TestAStoredRuleIsOneTeamsAndStaysAsItIsSwitched(t *testing.T) {
	s := newLearnerRig(t, clockRule("a", On))
	if !s.send("a", clock(9), role) || s.send("b", clock(9), role) {
		t.Fatalf("the rules are %+v", s.Rules())
	}
	if _, err := s.Switch(s.Rules()[0].ID, false, "oncall", time.Now()); err != nil {
		t.Fatal(err)
	}
	s = newLearnerRig(t, slices.Collect(maps.Values(s.kept))...)
	for i := range 12 {
		if s.send("a", clock(i), role) {
			t.Fatal("a rule that was switched off came back")
		}
	}
	if line := []byte(clock(1) + `\n`); !s.SwitchedOff("a", line) || s.SwitchedOff("b", line) || s.SwitchedOff("a", []byte(role)) {
		t.Error("the wrong lines are said to be switched off")
	}
	if _, err := s.Switch(s.Rules()[0].ID, true, "oncall", time.Now()); err != nil || !s.send("a", clock(9), role) {
		t.Errorf("it could not be switched on: %v", err)
	}
}

func TestAStoredSuggestionWaitsForAnOperator(t *testing.T) {
	s := newLearnerRig(t, clockRule("a", Suggested))
	for i := range 12 {
		if s.send("a", clock(i), role) {
			t.Fatal("a suggested line was moved")
		}
	}
	if _, err := s.Switch(s.Rules()[0].ID, true, "oncall", time.Now()); err != nil || !s.send("a", clock(9), role) {
		t.Errorf("it could not be switched on: %v", err)
	}
}

func TestWhatIsWatchedIsBounded(t *testing.T) {
	s := newLearnerRig(t)
	word := func(n int) string { return strings.Map(func(r rune) rune { return r - '0' + 'a' }, fmt.Sprint(n)) }
	for n := range 600 {
		for i := range valuesOfAVariable {
			s.send("a", strings.Repeat(word(n)+" ", 5000), fmt.Sprintf("Field %s: %d", word(n), i))
		}
	}
	families := &s.families
	count := len(slices.Collect(families.Values("a")))
	if len(s.kept) != mostCandidates || count > mostFamilies || families.Size() > familyBytes {
		t.Errorf("%d lines, %d families of %d bytes", len(s.kept), count, families.Size())
	}
}

func TestAStoredRuleMovesOnlyInTheTemplatesWhereItsLineChanged(t *testing.T) {
	s := newLearnerRig(t, clockRule("a", On))
	const contract = "The lease ends one year after the time above, unless it is renewed."
	if s.send("a", clock(0), contract) || !s.send("a", clock(0), role) {
		t.Error("the rule did not keep to its own template")
	}
}

func TestAConversationKeepsItsNameWhenItsBreakpointMoves(t *testing.T) {
	name := func(content string) Conversation {
		return ConversationOf(scan(t, wire.Messages, `{"model":"m","messages":[{"role":"user","content":`+content+`}]}`), "a", "")
	}
	if plain := name(`"hi"`); plain != name(`[{"type":"text","text":"hi","cache_control":{}}]`) || plain == name(`"ho"`) {
		t.Error("the name follows the form and not the text")
	}
}

func TestOneTeamsLongSystemPromptsDoNotPushOutAnothers(t *testing.T) {
	s := newLearnerRig(t)
	s.send("quiet", clock(0), role)
	for n := range familyBytes/500_000 + 1 {
		s.send("loud", strings.Repeat(fmt.Sprintf("%c___", 'A'+n), 125_000))
	}
	s.send("quiet", clock(1), role)
	if got := s.blamed(); got != "Current time: {time}" {
		t.Errorf("the change was blamed on %q", got)
	}
}
