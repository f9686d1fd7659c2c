package cache

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/wire"
)

// missOf sends a prompt to a replica that has none of it cached, and returns the diagnosis.
func missOf(t *testing.T, d *Diagnoser, team, members string, replica uint) Cause {
	r := scan(t, wire.Chat, `{"model":"m",`+members+`}`)
	var f Fingerprint
	f.Take(r, Scope{Model: "m"}, TokenRates{PerByte: 0.25})
	observation := d.Observe(Sent{Request: r, Fingerprint: &f, Team: team, Replica: replica, At: d.Now()})
	return d.Diagnose(&observation, Outcome{Prompt: f.Tokens(), Elsewhere: f.Tokens()}).Cause
}

var longQuestion = `"messages":[{"role":"user","content":"` + strings.Repeat("Why? ", 1000) + `"}]`

func TestAnyNumberOfReplicasIsToldApart(t *testing.T) {
	d := NewDiagnoser(new(Learner))
	missOf(t, d, "a", longQuestion, 0)
	for _, want := range []Cause{RoutedAway, Evicted} {
		for replica := uint(1); replica < 200; replica++ {
			if got := missOf(t, d, "a", longQuestion, replica); got != want {
				t.Fatalf("on replica %d the cause is %q, want %q", replica, got, want)
			}
		}
	}
}

func TestOneTeamsFloodLeavesAnothersPromptsRemembered(t *testing.T) {
	d := NewDiagnoser(new(Learner))
	missOf(t, d, "quiet", longQuestion, 0)
	turns := strings.Repeat(`,{"content":"a"}`, 1000)
	for i := range 1200 {
		missOf(t, d, "loud", fmt.Sprintf(`"messages":[{"content":"%d"}%s]`, i, turns), 0)
	}
	if got := missOf(t, d, "quiet", longQuestion, 0); got != Evicted {
		t.Errorf("the cause is %q, want %q", got, Evicted)
	}
}

func TestOneTeamsLongSystemPromptsDoNotStopAnothersLearning(t *testing.T) {
	s := newSchool(t)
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
