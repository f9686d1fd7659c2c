package diagnose

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// missOf sends a prompt to a replica that has none of it cached, and returns the diagnosis.
func missOf(t *testing.T, d *Diagnoser, team, members string, replica uint) Cause {
	r := new(wire.Request)
	if err := r.Scan(wire.Chat, []byte(`{"model":"m",`+members+`}`)); err != nil {
		t.Fatal(err.Message)
	}
	var f cache.Fingerprint
	f.Take(r, cache.Scope{Model: "m"}, cache.TokenRates{PerByte: 0.25})
	observation := d.Observe(Sent{Request: r, Fingerprint: &f, Team: team, Replica: replica, At: d.Now()})
	return d.Diagnose(&observation, Report{Prompt: f.Tokens(), Elsewhere: f.Tokens()}).Cause
}

var longQuestion = `"messages":[{"role":"user","content":"` + strings.Repeat("Why? ", 1000) + `"}]`

func TestAnyNumberOfReplicasIsToldApart(t *testing.T) {
	d := New(new(cache.Learner))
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
	d := New(new(cache.Learner))
	missOf(t, d, "quiet", longQuestion, 0)
	turns := strings.Repeat(`,{"content":"a"}`, 1000)
	for i := range 1200 {
		missOf(t, d, "loud", fmt.Sprintf(`"messages":[{"content":"%d"}%s]`, i, turns), 0)
	}
	if got := missOf(t, d, "quiet", longQuestion, 0); got != Evicted {
		t.Errorf("the cause is %q, want %q", got, Evicted)
	}
}
