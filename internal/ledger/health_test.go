package ledger

import (
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestAlarmIsLoudButRationed(t *testing.T) {
	start := time.Now()
	var log strings.Builder
	a := alarm{log: slog.New(slog.NewTextHandler(&log, nil))}
	broken := Health{Problems: []string{"the disk is full"}}
	for _, step := range []struct {
		second int
		health Health
		want   string
	}{
		{0, Health{}, ""},
		{1, broken, "ERROR"},
		{2, broken, ""},
		{11, broken, "ERROR"},
		{12, Health{}, "working again"},
		{13, Health{Dropped: 3}, ""},
		{21, Health{Dropped: 3}, "dropped=3"},
		{40, Health{Dropped: 3}, ""},
	} {
		log.Reset()
		a.observe(step.health, start.Add(time.Duration(step.second)*time.Second))
		if got := log.String(); !strings.Contains(got, step.want) || step.want == "" && got != "" {
			t.Errorf("second %d: logged %q, want %q", step.second, got, step.want)
		}
	}
}
