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

func (k keptLines) Keep(line VolatileLine, _ bool) { k[line.ID] = line }
func (k keptLines) Forget(id string)               { delete(k, id) }

// learnerRig runs system prompts past a Learner as the gateway does.
type learnerRig struct {
	Learner
	t    *testing.T
	sent map[[2]string]bool // by team and system text
	kept keptLines
	plan Plan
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
		s.Observe(SystemPrompt{Team: team, Messages: system, Plan: &plan})
	}
	return slices.Contains(steps, stepLearned)
}

func (s *learnerRig) rules() string {
	var rules []string
	for _, line := range s.Rules() {
		rules = append(rules, string(line.State)+" "+line.Pattern.String())
	}
	return strings.Join(rules, "; ")
}

const (
	role   = "You are the support agent of a furniture shop."
	manner = "Answer in at most 50 words, and never promise a refund."
)

var names = []string{"Ann", "Bo", "Cy", "Di", "Ed", "Flo"}

func clock(i int) string { return fmt.Sprintf("Current time: 10:%02d", i%60) }

func TestWhatIsLearned(t *testing.T) {
	paragraph := strings.Repeat("A long paragraph. ", 20)
	for name, c := range map[string]struct {
		prompt func(i int) []string
		want   string
	}{
		"a clock": {func(i int) []string { return []string{clock(i), role, manner} }, "on Current time: {time}"},
		"two lines": {func(i int) []string {
			return []string{clock(i), role, fmt.Sprintf("User u%d is signed in.", i), manner}
		}, "on Current time: {time}; on User {id} is signed in."},
		"a name":        {func(i int) []string { return []string{role, "Customer: " + names[i%6], manner} }, "suggested Customer: {text}"},
		"beside a name": {func(i int) []string { return []string{clock(i), role, "Customer: " + names[i%6], manner} }, "on Current time: {time}; suggested Customer: {text}"},
		"with a name": {func(i int) []string {
			return []string{role, manner, fmt.Sprintf("Customer: %s, order %d", names[i%6], i)}
		}, "suggested Customer: {text}"},
		"two templates": {func(i int) []string { return []string{clock(i), manner, strings.Repeat(names[i%2], 200)} }, "on Current time: {time}"},
		"a bare number": {func(i int) []string { return []string{role, "Balance:", fmt.Sprint(100 + i)} }, "suggested {number}"},
		"a list":        {func(i int) []string { return []string{role, "- Order 7", fmt.Sprintf("- Order %d", 100+i)} }, "suggested - Order {number}"},
		"the only line": {func(i int) []string { return []string{fmt.Sprintf("You are agent %d.", i)} }, "suggested You are agent {number}."},

		"before new text": {func(i int) []string {
			return []string{clock(i), role, paragraph, fmt.Sprint("Score: ", i), strings.Repeat(names[i%6], 200+i)}
		}, "on Current time: {time}"},
		"a bare time":            {func(i int) []string { return []string{fmt.Sprintf("10:%02d Asia/%s", i, names[i%6]), role} }, "on {time}"},
		"a time under a heading": {func(i int) []string { return []string{role, "## Expires", "", fmt.Sprintf("2027-01-%02d", i+1)} }, "suggested {time}"},
		"an order":               {func(i int) []string { return []string{role, fmt.Sprintf("Only show account %d.", 1000+i)} }, "suggested Only show account {number}."},
		"code":                   {func(i int) []string { return []string{role, "```python", fmt.Sprint("retries = ", i), "```"} }, "suggested retries = {number}"},
		"JSON":                   {func(i int) []string { return []string{role, "{", fmt.Sprintf(`  "id": %d`, i), "}"} }, `suggested   "id": {number}`},
		"a table":                {func(i int) []string { return []string{role, fmt.Sprintf("| Pro | %d |", i)} }, "suggested | Pro | {number} |"},

		"a setting":       {func(i int) []string { return []string{role, fmt.Sprintf("Use %d words.", 10+i%3)} }, ""},
		"a paragraph":     {func(i int) []string { return []string{role, paragraph + clock(i)} }, ""},
		"unlike prompts":  {func(i int) []string { return []string{clock(i), paragraph + strings.Repeat("x", i)} }, ""},
		"a steady prompt": {func(int) []string { return []string{clock(0), role} }, ""},
	} {
		s := newLearnerRig(t)
		for i := range 12 {
			s.send("a", c.prompt(i)...)
		}
		if got := s.rules(); got != c.want {
			t.Errorf("%s: learned %q, want %q", name, got, c.want)
		}
	}
}

func TestARuleIsOneTeamsAndStaysAsItIsSwitched(t *testing.T) {
	s := newLearnerRig(t)
	for i := range examplesToLearn {
		if s.send("a", clock(i), role) || i < 2 && s.send("b", clock(30+i), role) {
			t.Fatalf("a line was moved after %d examples", i)
		}
	}
	if !s.send("a", clock(9), role) || s.send("b", clock(9), role) {
		t.Fatalf("the rules are %+v", s.Rules())
	}
	if _, err := s.Switch(s.Rules()[0].ID, false, "oncall", time.Now()); err != nil {
		t.Fatal(err)
	}
	s = newLearnerRig(t, slices.Collect(maps.Values(s.kept))...)
	for i := range 3 * examplesToLearn {
		if s.send("a", clock(i), role) {
			t.Fatal("a rule that was switched off came back")
		}
	}
	if _, err := s.Switch(s.Rules()[0].ID, true, "oncall", time.Now()); err != nil || !s.send("a", clock(9), role) {
		t.Errorf("it could not be switched on: %v", err)
	}
}

func TestNothingIsLearnedUnlessAsked(t *testing.T) {
	s := newLearnerRig(t)
	s.plan.Mode = config.StandardizeSafe
	for i := range 12 {
		s.send("a", clock(i), role)
	}
	if s.rules() != "" || len(s.kept) != 1 {
		t.Errorf("learned %q, and kept %v", s.rules(), s.kept)
	}
}

func TestWhatIsWatchedIsBounded(t *testing.T) {
	s := newLearnerRig(t)
	word := func(n int) string { return strings.Map(func(r rune) rune { return r - '0' + 'a' }, fmt.Sprint(n)) }
	for n := range 600 {
		for i := range examplesToLearn {
			s.send("a", strings.Repeat(word(n)+" ", 5000), fmt.Sprintf("Field %s: %d", word(n), i))
		}
	}
	families := &s.families
	count := len(slices.Collect(families.Values("a")))
	if len(s.Moved("a")) != mostRules || len(s.kept) != mostRules+mostCandidates || count > mostFamilies || families.Size() > familyBytes {
		t.Errorf("%d rules, %d lines, %d families of %d bytes", len(s.Moved("a")), len(s.kept), count, families.Size())
	}
}

func TestARuleMovesOnlyInTheTemplatesWhereItsLineChanges(t *testing.T) {
	s := newLearnerRig(t)
	for i := range examplesToLearn {
		s.send("a", clock(i), role)
	}
	const contract = "The lease ends one year after the time above, unless it is renewed."
	s.send("a", clock(0), contract)
	if s.send("a", clock(0), contract) {
		t.Error("a fixed line of another template was moved")
	}
	s.send("a", clock(1), manner)
	s.send("a", clock(2), manner)
	if !s.send("a", clock(3), manner) || !s.send("a", clock(3), role) || len(s.Rules()) != 1 {
		t.Errorf("one change did not extend the rule: %+v", s.Rules())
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

func TestOneTeamsLongSystemPromptsDoNotStopAnothersLearning(t *testing.T) {
	s := newLearnerRig(t)
	for i := range examplesToLearn - 1 {
		s.send("quiet", clock(i), role)
	}
	for n := range familyBytes/500_000 + 1 {
		s.send("loud", strings.Repeat(fmt.Sprintf("%c___", 'A'+n), 125_000))
	}
	s.send("quiet", clock(examplesToLearn), role)
	if !s.send("quiet", clock(9), role) {
		t.Errorf("the rules are %q", s.rules())
	}
}
