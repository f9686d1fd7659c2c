package meter

import "testing"

func TestQualifies(t *testing.T) {
	answer, scored := Record{Result: Answered}, &Outcome{Score: new(0.8)}
	for name, c := range map[string]struct {
		rules   Definition
		last    Record
		outcome *Outcome
		want    bool
	}{
		"an answer":             {last: answer, want: true},
		"cut off":               {last: Record{Result: Answered, FinishReason: "length"}},
		"filtered":              {last: Record{Result: Answered, FinishReason: "content_filter"}},
		"a failing outcome":     {last: answer, outcome: &Outcome{Success: new(false)}},
		"a failed call":         {last: Record{Result: Failed}, outcome: &Outcome{Success: new(true)}},
		"cancelled":             {last: Record{Result: Cancelled}},
		"cancelled, accepted":   {Definition{AcceptCancelled: true}, Record{Result: Cancelled}, nil, true},
		"an outcome is missing": {Definition{RequireOutcome: true}, answer, nil, false},
		"a score is an outcome": {Definition{RequireOutcome: true}, answer, scored, true},
		"just the score":        {Definition{MinScore: Some(0.8)}, answer, scored, true},
		"a low score":           {Definition{MinScore: Some(0.9)}, answer, scored, false},
		"no score":              {Definition{MinScore: Some(0.0)}, answer, &Outcome{Success: new(true)}, false},
		"late":                  {Definition{RequireWithinSLO: true}, Record{Result: Answered, WithinSLO: Some(false)}, nil, false},
		"no objective":          {Definition{RequireWithinSLO: true}, answer, nil, true},
		"degraded":              {Definition{RequireUndegraded: true}, Record{Result: Answered, Degraded: []string{"trim"}}, nil, false},
	} {
		if got := c.rules.Qualifies(&c.last, c.outcome); got != c.want {
			t.Errorf("%s: qualified is %v", name, got)
		}
	}
}

func TestRepriceCoversLossesAndDownshifts(t *testing.T) {
	r := Record{ModelRequested: "big", Model: "small", Tokens: Tokens{Prompt: 1000}, LostTokens: 100}
	prices := Prices{"big": {Rates: Rates{Input: 5e9}}, "small": {Rates: Rates{Input: 1e9}}}
	if !prices.Reprice(&r) || r.Cost.Value != (Cost{Uncached: 1e6, Lost: 1e5, DownshiftSaved: 4e6}) || prices.Reprice(&r) {
		t.Errorf("got %+v", r.Cost)
	}
	if (Prices{"small": {Rates: Rates{Input: 2e9}}}).Reprice(&r); r.Cost.Value.DownshiftSaved != 3e6 {
		t.Errorf("once big is gone, got %+v", r.Cost)
	}
}
