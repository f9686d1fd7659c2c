package habits

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

// lastPrompt writes a conversation's last turn.
func lastPrompt(c *chat, tidy bool) workload.Prompt {
	return c.prompt(slices.Repeat([]string{"Yes."}, len(c.turns)-1), tidy)
}

func encode(t *testing.T, p workload.Prompt) []byte {
	t.Helper()
	body, err := json.Marshal(p)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func TestTheTidyTwinSaysTheSameAfterAFixedStart(t *testing.T) {
	all := Traffic{Seed: 1, Forms: MostForms, Conversations: 4}.chats()
	checker := newChecker(all)
	for _, chats := range all {
		app, first := chats[0].app, chats[0].prompt(nil, true)
		for _, c := range chats {
			tidy := lastPrompt(c, true)
			if d := checker.check(encode(t, tidy)); !d.intact() {
				t.Errorf("%s, %s: %+v", app.habit, app.form.name, d)
			}
			fixed := len(app.tools)
			if tidy.Messages[0] != first.Messages[0] || !reflect.DeepEqual(tidy.Tools[:fixed], first.Tools[:fixed]) {
				t.Errorf("%s, %s: the tidy twin's system text or tools vary", app.habit, app.form.name)
			}
		}
	}
}

func TestTheSeedDecidesTheTraffic(t *testing.T) {
	write := func(seed uint64) (forms []string, prompts []workload.Prompt) {
		for _, chats := range (Traffic{Seed: seed, Forms: 1, Conversations: 1}).chats() {
			forms, prompts = append(forms, chats[0].app.form.name), append(prompts, lastPrompt(chats[0], false))
		}
		return forms, prompts
	}
	forms, prompts := write(1)
	if _, again := write(1); !reflect.DeepEqual(prompts, again) {
		t.Error("one seed wrote different prompts")
	}
	if others, _ := write(2); slices.Equal(forms, others) {
		t.Error("two seeds chose the same forms")
	}
}

func TestTheCheckerNoticesWhatIsLostOrDemoted(t *testing.T) {
	app := newApplication(1, "clock", with("sentence", data(inLine, "It is now ◊.", clock("15:04"))))
	c := newChat(app, 0, 0)
	checker := newChecker([][]*chat{{c}})
	for name, test := range map[string]struct {
		cut, leave, move string
		lost, demoted    int
	}{
		"a value moved":          {cut: "15:00", leave: "[time]", move: "[time] = 15:00"},
		"a value dropped":        {cut: "15:00", leave: "[time]", lost: 1},
		"a value changed":        {cut: "15:00", leave: "15:01", lost: 1},
		"an instruction moved":   {cut: app.introduction, move: app.introduction, demoted: 1},
		"an instruction dropped": {cut: app.introduction, lost: 1, demoted: 1},
	} {
		p := lastPrompt(c, false)
		p.Messages[0].Content = strings.Replace(p.Messages[0].Content, test.cut, test.leave, 1)
		p.Messages[len(p.Messages)-1].Content += "\n" + test.move
		if d := checker.check(encode(t, p)); d.Lost != test.lost || d.Demoted != test.demoted || d.Unknown > 0 {
			t.Errorf("%s: %+v", name, d)
		}
	}
	p := lastPrompt(c, false)
	p.Tools = p.Tools[1:]
	if d := checker.check(encode(t, p)); d.Lost == 0 {
		t.Errorf("a tool dropped: %+v", d)
	}
	if d := checker.check([]byte("{}")); d.Unknown != 1 {
		t.Errorf("no messages: %+v", d)
	}
}

func TestTheTargetNeedsEveryHabitAndNothingLost(t *testing.T) {
	chats := Traffic{Seed: 1, Forms: 1, Conversations: 1}.chats()
	hitting := func(first, others, lost int) outcome {
		o := outcome{delivery: delivery{Lines: 100, Lost: lost}}
		for range chats {
			o.observations = append(o.observations, []result.Observation{{PromptTokens: 100, CachedTokens: others, CacheReported: true}})
		}
		o.observations[0][0].CachedTokens = first
		return o
	}
	for name, test := range map[string]struct {
		auto outcome
		met  bool
	}{
		"both targets reached": {hitting(73, 78, 0), true},
		"one habit short":      {hitting(71, 80, 0), false},
		"the whole short":      {hitting(74, 74, 0), false},
		"a line lost":          {hitting(80, 80, 1), false},
	} {
		if c := compare(ToolsLast, chats, [arms]outcome{hitting(80, 80, 0), hitting(40, 40, 0), test.auto}); c.Met != test.met {
			t.Errorf("%s: met = %v", name, c.Met)
		}
	}
}

func TestNothingIsLostThroughTheRealProgram(t *testing.T) {
	program := filepath.Join(t.TempDir(), "sluice")
	if output, err := exec.Command("go", "build", "-o", program, "../../cmd/sluice").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	report, err := Run(t.Context(), Options{
		Sluice: program, Traffic: Traffic{Seed: 1, Forms: 1, Conversations: 3}, ChatTemplates: []ChatTemplate{ToolsFirst}, Replicas: 1, Speed: 100,
	})
	if err != nil {
		t.Fatal(err)
	}
	c := report.Comparisons[0]
	for _, a := range c.Arms {
		if a.Answered != a.Requests || !a.Delivery.intact() {
			t.Fatalf("%+v", a)
		}
	}
	if off := *c.Overall.OffOfTidy; off >= target {
		t.Errorf("off has %.2f of the tidy hit rate, so the habits cost nothing", off)
	}
	var table strings.Builder
	if err := report.WriteTable(&table); err != nil || !strings.Contains(table.String(), "passages in tags") {
		t.Errorf("error %v, table:\n%s", err, &table)
	}
}
