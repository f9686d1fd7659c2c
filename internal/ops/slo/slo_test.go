package slo

import (
	"testing"

	"github.com/sluice-gateway/sluice/meter"
)

func TestWhatCounts(t *testing.T) {
	yes, no := meter.Some(true), meter.Some(false)
	var none Score
	good, bad := Score{Calls: 1}, Score{Calls: 1, Missed: 1}
	for name, c := range map[string]struct {
		record                meter.Record
		latency, availability Score
	}{
		"in time":             {meter.Record{Result: meter.Answered, WithinSLO: yes}, good, good},
		"late":                {meter.Record{Result: meter.Answered, WithinSLO: no}, bad, good},
		"with no objective":   {meter.Record{Result: meter.Answered}, none, good},
		"overloaded":          {meter.Record{Result: meter.Rejected, Error: "overloaded", WithinSLO: no}, bad, bad},
		"no backend":          {meter.Record{Result: meter.Failed, Error: "no_backend", WithinSLO: no}, bad, bad},
		"over its rate limit": {meter.Record{Result: meter.Rejected, Error: "rate_limit_exceeded"}, none, none},
		"over its budget":     {meter.Record{Result: meter.Rejected, Error: "insufficient_quota"}, none, none},
		"a client's mistake":  {meter.Record{Result: meter.Invalid}, none, none},
		"cancelled":           {meter.Record{Result: meter.Cancelled}, none, none},
		"tired of waiting":    {meter.Record{Result: meter.Cancelled, WithinSLO: no}, bad, none},
	} {
		if got := Count(&c.record); got.Requests != 1 || got.Latency != c.latency || got.Availability != c.availability {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestBurning(t *testing.T) {
	for name, c := range map[string]struct {
		calls  int64
		missed [4]int64 // of so many calls, in 5m, 30m, 1h and 6h
		window string
	}{
		"fast":                    {1000, [4]int64{145, 0, 145, 0}, "1h"},
		"slow":                    {1000, [4]int64{0, 61, 0, 61}, "6h"},
		"both":                    {1000, [4]int64{500, 500, 500, 500}, "1h"},
		"at the limits":           {1000, [4]int64{144, 60, 144, 60}, ""},
		"a spike":                 {1000, [4]int64{1000, 170, 80, 14}, ""},
		"over by now":             {1000, [4]int64{0, 0, 500, 500}, ""},
		"a handful of calls":      {9, [4]int64{9, 9, 9, 9}, ""},
		"just more than handfuls": {10, [4]int64{10, 10, 10, 10}, "1h"},
	} {
		var h History
		for w, missed := range c.missed {
			h[w].Latency = Score{c.calls, missed}
		}
		if burn, ok := h.Burning(Latency, 0.99); ok != (c.window != "") || burn.LongWindow != c.window {
			t.Errorf("%s: got %+v, want the window %q", name, burn, c.window)
		}
		if burn, ok := h.Burning(Latency, 0); ok {
			t.Errorf("%s: with no target, got %+v", name, burn)
		}
	}
}
