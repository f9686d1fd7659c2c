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
		r := Rates{rate(), rate(), rate(), rate(), rate()}
		reported := Tokens{count(), count(), count(), count(), count(), count()}

		n := reported.Clamped()
		want := Cost{
			Cached: exact(line{n.Cached, r.CachedInput}),
			Uncached: exact(
				line{n.Prompt - n.Cached - n.CacheWrite, r.Input},
				line{n.CacheWrite - n.CacheWrite1h, r.CacheWrite},
				line{n.CacheWrite1h, r.CacheWrite1h}),
			Output: exact(line{n.Output, r.Output}),
		}
		want.Saved = exact(line{n.Prompt, r.Input}) - want.Cached - want.Uncached
		if _, got := (&Price{Rates: r}).Charge(reported); got != want || got.Total() < 0 {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestClamped(t *testing.T) {
	for reported, want := range map[Tokens]Tokens{
		{100, 60, 30, 10, 50, 20}:   {100, 60, 30, 10, 50, 20},
		{-1, -1, -1, -1, -1, -1}:    {},
		{100, 200, 5, 5, 10, 11}:    {100, 100, 0, 0, 10, 10},
		{100, 60, 50, 45, 0, 0}:     {100, 60, 40, 40, 0, 0},
		{Prompt: math.MaxInt64 - 1}: {Prompt: maxTokens},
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
