package meter

import (
	"math"
	"math/big"
	"testing"

	"pgregory.net/rapid"
)

func builtin(tb testing.TB, name string) *Price {
	tb.Helper()
	price, err := BuiltinPrices().Lookup(name)
	if err != nil {
		tb.Fatal(err)
	}
	return price
}

func TestCharge(t *testing.T) {
	mostlyCached := Tokens{Prompt: 1000, Cached: 800, Output: 100}
	for _, tt := range []struct {
		name, price string
		tokens      Tokens
		cost, saved string
	}{
		{"0.27, 0.07, 1.10", "deepseek-v3", mostlyCached, "0.00022", "0.00016"},
		{"3.00, 0.30, 15.00", "claude-sonnet-4", mostlyCached, "0.00234", "0.00216"},
		{"no price for hits", "llama-3.1-8b", mostlyCached, "0.000058", "0"},
		{"writes", "claude-sonnet-4", Tokens{Prompt: 1000, CacheWrite: 600, CacheWrite1h: 200}, "0.0039", "-0.0009"},
		{"an hour's writes", "claude-sonnet-4-5", Tokens{Prompt: 100_000, CacheWrite: 100_000, CacheWrite1h: 100_000}, "0.6", "-0.3"},
		{"those of a long prompt", "claude-sonnet-4-5", Tokens{Prompt: 250_000, CacheWrite: 250_000, CacheWrite1h: 250_000}, "3", "-1.5"},
		{"two passes, each short", "claude-sonnet-4-5", Tokens{Prompt: 300_000, LongestPass: 150_000}, "0.9", "0"},
		{"audio", "gpt-audio", Tokens{Prompt: 1000, AudioInput: 600, Output: 100, AudioOutput: 80}, "0.02552", "0"},
		{"cached audio", "gemini-2.5-flash", Tokens{Prompt: 1000, Cached: 800, AudioInput: 900}, "0.000273", "0.000657"},
		{"audio with no price of its own", "deepseek-v3", Tokens{Prompt: 1000, Cached: 800, AudioInput: 900, Output: 100, AudioOutput: 9}, "0.00022", "0.00016"},
		{"at a tier's edge", "claude-sonnet-4-5", Tokens{Prompt: 200_000, Output: 1000}, "0.615", "0"},
		{"past it", "claude-sonnet-4-5", Tokens{Prompt: 200_001, Output: 1000}, "1.222506", "0"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			_, cost := builtin(t, tt.price).Charge(tt.tokens)
			if cost.Total().String() != tt.cost || cost.Saved.String() != tt.saved {
				t.Errorf("cost %s and saved %s, want %s and %s", cost.Total(), cost.Saved, tt.cost, tt.saved)
			}
		})
	}
}

func TestChargeAgreesWithBigArithmetic(t *testing.T) {
	type line struct {
		tokens int64
		rate   Rate
	}
	exact := func(lines ...line) USD {
		sum := big.NewInt(500_000)
		for _, l := range lines {
			sum.Add(sum, new(big.Int).Mul(big.NewInt(l.tokens), big.NewInt(int64(l.rate))))
		}
		if sum.Div(sum, big.NewInt(1_000_000)).Cmp(big.NewInt(maxCharge)) > 0 {
			return maxCharge
		}
		return USD(sum.Int64())
	}
	rapid.Check(t, func(t *rapid.T) {
		rate := func() Rate { return Rate(rapid.Int64Min(0).Draw(t, "rate")) }
		count := func() int64 { return rapid.Int64Min(-10).Draw(t, "count") }
		r := Rates{
			Input: rate(), CachedInput: rate(), CacheWrite: rate(), CacheWrite1h: rate(), Output: rate(),
			AudioInput: Some(rate()), CachedAudioInput: Some(rate()), AudioOutput: Some(rate()),
		}
		reported := Tokens{count(), count(), count(), count(), count(), count(), count(), count(), count(), count()}

		n := reported.Clamped()
		want := Cost{
			Cached: exact(line{n.Cached - n.CachedAudio, r.CachedInput}, line{n.CachedAudio, r.CachedAudioInput.Value}),
			Uncached: exact(
				line{n.Prompt - n.Cached - n.CacheWrite - (n.AudioInput - n.CachedAudio), r.Input},
				line{n.AudioInput - n.CachedAudio, r.AudioInput.Value},
				line{n.CacheWrite - n.CacheWrite1h, r.CacheWrite},
				line{n.CacheWrite1h, r.CacheWrite1h}),
			Output: exact(line{n.Output - n.AudioOutput, r.Output}, line{n.AudioOutput, r.AudioOutput.Value}),
		}
		want.Saved = exact(line{n.Prompt - n.AudioInput, r.Input}, line{n.AudioInput, r.AudioInput.Value}) - want.Cached - want.Uncached
		if _, got := (&Price{Rates: r}).Charge(reported); got != want || got.Total() < 0 {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestClamped(t *testing.T) {
	for reported, want := range map[Tokens]Tokens{
		{100, 60, 30, 10, 50, 20, 0, 0, 0, 0}:     {100, 60, 30, 10, 50, 20, 0, 0, 0, 0},
		{-1, -1, -1, -1, -1, -1, 0, 0, 0, 0}:      {},
		{100, 200, 5, 5, 10, 11, 0, 0, 0, 0}:      {100, 100, 0, 0, 10, 10, 0, 0, 0, 0},
		{100, 60, 50, 45, 0, 0, 0, 0, 0, 0}:       {100, 60, 40, 40, 0, 0, 0, 0, 0, 0},
		{Prompt: 100, Cached: 60, AudioInput: 70}: {Prompt: 100, Cached: 60, AudioInput: 70, CachedAudio: 30},
		{Prompt: math.MaxInt64 - 1}:               {Prompt: maxTokens},
	} {
		if got := reported.Clamped(); got != want {
			t.Errorf("%v clamped is %v, want %v", reported, got, want)
		}
	}
}

func TestChargeDoesNotAllocate(t *testing.T) {
	price := builtin(t, "gpt-5.4")
	if n := testing.AllocsPerRun(10, func() { price.Charge(Tokens{Prompt: 300_000, Output: 9}) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
