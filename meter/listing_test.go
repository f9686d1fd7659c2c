package meter

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
)

const variedPrices = `{
"tiers": {"input_cost_per_token": 2e-6, "output_cost_per_token": 1e-5, "output_cost_per_reasoning_token": 1e-5,
  "input_cost_per_token_above_200k_tokens": 4e-6, "output_cost_per_token_above_200k_tokens": 1.5e-5,
  "input_cost_per_token_flex": 1e-6, "output_cost_per_token_flex": 5e-6, "input_cost_per_token_above_200k_tokens_flex": 2e-6,
  "input_cost_per_token_priority": 3e-6, "output_cost_per_token_priority": 2e-5},
"fast": {"input_cost_per_token": 5e-6, "output_cost_per_token": 2.5e-5, "provider_specific_entry": {"fast": 2}},
"thinks": {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6, "output_cost_per_reasoning_token": 6e-6},
"speaks": {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6, "input_cost_per_audio_token": 3e-5, "output_cost_per_audio_token": 6e-5},
"ranges": {"mode": "chat", "tiered_pricing": [
  {"range": [0, 32000.0], "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6},
  {"range": ["32000", 1e6], "input_cost_per_token": 3e-6, "output_cost_per_token": 4e-6}]},
"nights": {"input_cost_per_token": 2e-6, "output_cost_per_token": 4e-6, "off_peak_pricing": {"input_cost_per_token": 1e-6,
  "windows": [{"hours_utc": ["16:30-00:30"]}, {"hours_utc": "00:00-00:00", "weekdays": [7.0]}]}},
"vague": {"input_cost_per_token": 2e-6, "off_peak_pricing": {"input_cost_per_token": 1e-6, "hours_utc": "nights"}}
}`

func variedList(t *testing.T) PriceList {
	t.Helper()
	list, err := ParseLiteLLM([]byte(variedPrices))
	if err != nil {
		t.Fatal(err)
	}
	return list
}

// monday returns so many hours after the start of a Monday.
func monday(hours float64) time.Time {
	start := time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)
	return start.Add(time.Duration(hours * float64(time.Hour))).In(time.FixedZone("", -8*3600))
}

func TestARecordIsPricedAsItWasServed(t *testing.T) {
	short := Tokens{Prompt: 100_000, Output: 10_000, Reasoning: 5000}
	long := Tokens{Prompt: 1_000_000, Output: 10_000}
	file, builtins := variedList(t), BuiltinPrices()
	for _, c := range []struct {
		list       PriceList
		name, tier string
		hour       float64
		tokens     Tokens
		want       string
	}{
		{file, "tiers", "", 0, short, "0.3"},
		{file, "tiers", "flex", 0, short, "0.15"},
		{file, "tiers", "priority", 0, short, "0.5"},
		{file, "tiers", "fast", 0, short, "0.5"},
		{file, "tiers", "scale", 0, short, "0.3"},
		{file, "tiers", "flex", 0, long, "2.15"},
		{file, "tiers", "priority", 0, long, "4.2"},
		{file, "fast", "fast", 0, short, "1.5"},
		{file, "thinks", "", 0, short, "0.14"},
		{file, "speaks", "", 0, Tokens{Prompt: 1000, Cached: 500, AudioInput: 1000, Output: 100, AudioOutput: 50}, "0.0331"},
		{file, "ranges", "", 0, Tokens{Prompt: 32_000}, "0.032"},
		{file, "ranges", "", 0, short, "0.34"},
		{file, "nights", "", 0.25, short, "0.14"},
		{file, "nights", "", 0.5, short, "0.24"},
		{file, "nights", "", 16.5, short, "0.14"},
		{file, "nights", "", -12, short, "0.14"},
		{builtins, "gpt-5", "priority", 0, short, "0.45"},
		{builtins, "gpt-5", "flex", 0, short, "0.1125"},
		{builtins, "deepseek-v4-pro", "", 2, short, "0.1716"},
		{builtins, "deepseek-v4-pro", "", 5, short, "0.0858"},
		{builtins, "deepseek-v4-flash", "", 9, short, "0.042"},
		{builtins, "deepseek-v4-flash", "", 9 - 24, short, "0.021"},
	} {
		price, err := c.list.Lookup(c.name)
		if err != nil {
			t.Fatal(err)
		}
		r := Record{Model: "m", Time: monday(c.hour), ServiceTier: c.tier, Tokens: c.tokens}
		r.Charge(price, nil)
		if got := r.Cost.Value.Total().String(); got != c.want {
			t.Errorf("%s at tier %q and hour %v: $%s, want $%s", c.name, c.tier, c.hour, got, c.want)
		}

		// A restatement has only what the ledger keeps of the record and of the prices.
		var stored Record
		var published Prices
		text, err := json.Marshal(Prices{"m": price})
		if err != nil || json.Unmarshal(text, &published) != nil || stored.UnmarshalJSON(r.AppendStored(nil)) != nil {
			t.Fatalf("%s does not read back: %v", c.name, err)
		}
		if !reflect.DeepEqual(published["m"], price) || published.Reprice(&stored) {
			t.Errorf("%s at tier %q is restated as $%s", c.name, c.tier, stored.Cost.Value.Total())
		}
	}
}

func TestUnreadableOffPeakHoursAreNamed(t *testing.T) {
	const want = `off_peak_pricing: "nights" is not a range of hours`
	if _, err := variedList(t).Lookup("vague"); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error %v, want %s", err, want)
	}
}
