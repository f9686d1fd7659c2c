package result

import (
	"strings"
	"testing"
	"time"
)

func TestSummary(t *testing.T) {
	const s = time.Second
	terms := Terms{SLO: SLO{s, s / 10}, Price: Price{2, 1, 10}, ModelPrices: map[string]Price{"free": {}}}
	got := Summarize("run", []Observation{
		{Streamed: true, TTFT: s, Total: 2 * s, OutputTokens: 11, PromptTokens: 100, CachedTokens: 50, CacheReported: true},
		{Streamed: true, TTFT: s / 2, Total: 2 * s, OutputTokens: 11, PromptTokens: 100, Model: "free"}, // slow between tokens
		{Total: 2 * s, OutputTokens: 10, Model: "free", Degraded: "downshift"},
		{End: Refused, Problem: "HTTP 503", Lag: s},
	}, terms)
	if got.InSLO != 0.5 || *got.HitRate != 0.25 || *got.TTFT != (Percentiles{500, 1000, 1000}) || got.TBT.P99 != 150 {
		t.Errorf("%+v", got)
	}
	var table strings.Builder
	if err := WriteTable(&table, []Summary{got, Summarize("empty", nil, terms), Summarize("mute", []Observation{{}}, terms)}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"0.000087", "run: the generator fell behind", "1 × HTTP 503", "1 degraded", "mute: no answer reported cached"} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("no %q in\n%s", want, &table)
		}
	}
}
