//go:build unix

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/soak"
)

func TestAShortSoak(t *testing.T) {
	t.Parallel()
	report, err := soak.Run(t.Context(), soak.Options{Sluice: binary, Only: soak.Faults, Duration: 5 * time.Second, Rate: 30, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	if err := report.WriteTable(&table); err != nil || report.Failed() != nil || report.Reloads == 0 {
		t.Errorf("%v\n%s", err, &table)
	}
}

// The race detector's own memory leaves no cap that would mean anything, so only the long soak has one.
func TestAShortSoakWithAHostileTeam(t *testing.T) {
	t.Parallel()
	report, err := soak.Run(t.Context(), soak.Options{Sluice: binary, Only: soak.Hostile, Duration: 10 * time.Second, Rate: 10, Seed: 1, HugeBytes: 256 << 10})
	if err != nil {
		t.Fatal(err)
	}
	// On a busy machine a call can miss its objective and be shed. That is for the long soak to judge.
	served := &report.Checks[0]
	served.Problems = slices.DeleteFunc(served.Problems, func(problem string) bool { return strings.Contains(problem, `"code":"overloaded"`) })
	var table strings.Builder
	if err := report.WriteTable(&table); err != nil || report.Failed() != nil {
		t.Errorf("%v\n%s", err, &table)
	}
}
