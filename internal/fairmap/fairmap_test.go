package fairmap

import (
	"slices"
	"testing"
)

func wantValues(t *testing.T, m *Map[int, int], team string, want ...int) {
	t.Helper()
	if got := slices.Collect(m.Values(team)); !slices.Equal(got, want) {
		t.Errorf("team %s has %v, want %v", team, got, want)
	}
}

func TestRoomIsTakenFromTheTeamThatHoldsMost(t *testing.T) {
	var m Map[int, int]
	put := func(team string, from, to int) {
		for i := from; i <= to; i++ {
			m.Put(team, i, i, 10, Limits{Size: 60})
		}
	}
	put("loud", 1, 100)
	wantValues(t, &m, "loud", 95, 96, 97, 98, 99, 100)
	put("quiet", 1, 2)
	put("loud", 101, 200)
	wantValues(t, &m, "quiet", 1, 2)
	wantValues(t, &m, "loud", 197, 198, 199, 200)
	if _, found := m.Get("loud", 1); found {
		t.Error("one team got another's value")
	}
}

func TestPuttingAgainReplacesAndRenews(t *testing.T) {
	var m Map[int, int]
	limits := Limits{Size: 100, TeamEntries: 2}
	for i, key := range []int{1, 2, 1, 3} {
		m.Put("a", key, i, 1+i, limits)
	}
	wantValues(t, &m, "a", 2, 3)
	if value, _ := m.Get("a", 1); value != 2 || m.Size() != 3+4 {
		t.Errorf("the value is %d, and the size %d", value, m.Size())
	}
	m.Put("b", 1, 1, 101, limits)
	wantValues(t, &m, "a", 2, 3)
	wantValues(t, &m, "b")
}
