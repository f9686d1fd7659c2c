package policy

import (
	"testing"
	"time"
)

const LateSettling = lateSettling

func (a *Account) Remembered() int { return len(a.holds.byID) }

var noon = time.Date(2026, 3, 11, 12, 0, 0, 0, time.UTC)

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
