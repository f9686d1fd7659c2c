package meter

// BuiltinPrices returns list prices of well-known models as of 2026-08-21,
// taken from the community list github.com/pydantic/genai-prices (MIT licence).
func BuiltinPrices() PriceList {
	// Dollars per million tokens. A row with a length is a tier of its name.
	rows := []struct {
		name                                  string
		above                                 int64
		input, cached, write, write1h, output string
	}{
		{"claude-haiku-4-5", 0, "1", "0.10", "1.25", "2", "5"},
		{"claude-opus-4-5", 0, "5", "0.50", "6.25", "10", "25"},
		{"claude-sonnet-4", 0, "3", "0.30", "3.75", "6", "15"},
		{"claude-sonnet-4-5", 0, "3", "0.30", "3.75", "", "15"},
		{"claude-sonnet-4-5", 200_000, "6", "0.60", "7.50", "", "22.50"},
		{"deepseek-v3", 0, "0.27", "0.07", "", "", "1.10"},
		{"deepseek-v4-flash", 0, "0.14", "0.0028", "", "", "0.28"},
		{"deepseek-v4-pro", 0, "0.435", "0.003625", "", "", "0.87"},
		{"gemini-2.5-flash", 0, "0.30", "0.03", "", "", "2.50"},
		{"gemini-3.5-flash", 0, "1.50", "0.15", "", "", "9"},
		{"gpt-4.1", 0, "2", "0.50", "", "", "8"},
		{"gpt-4o", 0, "2.50", "1.25", "", "", "10"},
		{"gpt-4o-mini", 0, "0.15", "0.075", "", "", "0.60"},
		{"gpt-5", 0, "1.25", "0.125", "", "", "10"},
		{"gpt-5-mini", 0, "0.25", "0.025", "", "", "2"},
		{"gpt-5-nano", 0, "0.05", "0.005", "", "", "0.40"},
		{"gpt-5.4", 0, "2.50", "0.25", "", "", "15"},
		{"gpt-5.4", 272_000, "5", "0.50", "", "", "22.50"},
		{"gpt-5.6-sol", 0, "5", "0.50", "6.25", "", "30"},
		{"gpt-5.6-sol", 272_000, "10", "1", "12.50", "", "45"},
		{"llama-3.1-8b", 0, "0.05", "", "", "", "0.08"},
		{"llama-3.3-70b", 0, "0.59", "", "", "", "0.79"},
		{"qwen3-235b-a22b", 0, "0.22", "", "", "", "0.88"},
		{"qwen3-32b", 0, "0.29", "", "", "", "0.59"},
	}

	listed := map[string]listedPrice{}
	for _, row := range rows {
		if listed[row.name] == nil {
			listed[row.name] = listedPrice{}
		}
		listed[row.name][row.above] = listedRates{
			input:        builtinRate(row.input),
			cachedInput:  builtinRate(row.cached),
			cacheWrite:   builtinRate(row.write),
			cacheWrite1h: builtinRate(row.write1h),
			output:       builtinRate(row.output),
		}
	}
	list := PriceList{prices: map[string]Price{}}
	for name, price := range listed {
		list.prices[name] = price.complete()
	}
	return list
}

func builtinRate(text string) Opt[Rate] {
	if text == "" {
		return Opt[Rate]{}
	}
	rate, err := ParseUSD(text)
	if err != nil {
		panic("meter: built-in price: " + err.Error())
	}
	return Some(rate)
}
