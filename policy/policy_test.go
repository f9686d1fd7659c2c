package policy

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
)

func directory(t *testing.T, teams string) *Directory {
	t.Helper()
	cfg, err := config.Parse("test", []byte("models: {a: {backends: [h:1]}, b: {backends: [h:2]}}\n"+teams), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	return NewDirectory(cfg)
}

func TestKeysAndModels(t *testing.T) {
	d := directory(t, "teams: {t: {keys: [{name: ci, key: secret}], models: [a]}}")
	for _, wrong := range []string{"", "Secret", "secret ", "ci"} {
		if callerIn(d, wrong) != nil {
			t.Errorf("the key %q is accepted", wrong)
		}
	}
	if c := callerIn(d, "secret"); c.Team.Name != "t" || c.Key != "ci" || !c.MayUseModel("a") || c.MayUseModel("b") {
		t.Errorf("got %+v", c)
	}
}

func TestClass(t *testing.T) {
	open, closed := directory(t, ""), directory(t, "teams: {t: {keys: [k], classes: [batch, standard]}}")
	for _, c := range []struct {
		directory        *Directory
		name, tier, want string
	}{
		{open, "", "", "standard"},
		{open, "", "priority", "interactive"},
		{open, "", "flex", "batch"},
		{open, "batch", "priority", "batch"},
		{open, "gold", "", ""},
		{closed, "", "", "batch"},
		{closed, "", "priority", "batch"},
		{closed, "standard", "", "standard"},
		{closed, "interactive", "", ""},
	} {
		got := ""
		if class := c.directory.Class(callerIn(c.directory, "k"), []byte(c.name), []byte(c.tier)); class != nil {
			got = class.Name
		}
		if got != c.want {
			t.Errorf("class %q, tier %q: got %q, want %q", c.name, c.tier, got, c.want)
		}
	}
}

type waiter struct {
	name                     string
	priority, arrival, bytes int
}

func (w waiter) Place() Place {
	return Place{Priority: w.priority, Arrival: time.Unix(int64(w.arrival), 0), Bytes: w.bytes}
}

func names(waiters []waiter) (all string) {
	for _, w := range waiters {
		all += w.name
	}
	return all
}

func TestQueue(t *testing.T) {
	q := Queue[waiter]{MaxLen: 4, MaxBytes: 100}
	for _, step := range []struct {
		push          waiter
		refused, line string
	}{
		{waiter{"a", 1, 5, 10}, "", "a"},
		{waiter{"b", 1, 5, 10}, "", "ab"},
		{waiter{"c", 1, 2, 10}, "", "cab"}, // back after a retry, with its old turn
		{waiter{"d", 9, 6, 10}, "", "dcab"},
		{waiter{"e", 1, 7, 10}, "e", "dcab"},
		{waiter{"f", 5, 8, 10}, "b", "dfca"},
		{waiter{"g", 5, 9, 81}, "g", "dfca"}, // no room even without those behind it, so they stay
		{waiter{"h", 5, 9, 80}, "ca", "dfh"},
	} {
		refused := names(q.Push(step.push))
		if line := names(slices.Collect(q.All())); refused != step.refused || line != step.line {
			t.Fatalf("push %s: refused %q and left %q, want %q and %q", step.push.name, refused, line, step.refused, step.line)
		}
	}
	for _, w := range slices.Backward(slices.Collect(q.All())) {
		if !q.Remove(w) || q.Remove(w) {
			t.Errorf("%s was not there exactly once", w.name)
		}
	}
	if q.Len() != 0 || q.bytes != 0 {
		t.Errorf("%d waiters and %d bytes are left", q.Len(), q.bytes)
	}
}

func TestAnOrderRunsOut(t *testing.T) {
	var board Switchboard
	end := time.Unix(100, 0)
	board.Set("big", Order{Level: Downshift, Until: end})
	got := []Level{board.InForce("big", end.Add(-1)).Level, board.InForce("big", end).Level, board.InForce("other", end).Level}
	if want := []Level{Downshift, Auto, Auto}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
