package meter

import (
	"encoding/binary"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func liteLLMSample(t *testing.T) (string, PriceList) {
	t.Helper()
	data, err := os.ReadFile("testdata/litellm.json")
	if err != nil {
		t.Fatal(err)
	}
	list, err := ParseLiteLLM(data)
	if err != nil {
		t.Fatal(err)
	}
	return string(data), list
}

func TestLiteLLMPrices(t *testing.T) {
	rates := func(text string) Rates {
		f := strings.Fields(text)
		return Rates{Input: dollars(t, f[0]), CachedInput: dollars(t, f[1]), CacheWrite: dollars(t, f[2]), CacheWrite1h: dollars(t, f[3]), Output: dollars(t, f[4])}
	}
	want := map[string]*Price{
		"acme/long":        {Rates: rates("3 0.3 3.75 6 15"), Tiers: []Tier{{200_000, rates("6 0.3 7.5 12 22.5")}}},
		"acme/free-writes": {Rates: rates("0.27 0.07 0.27 0.27 1.1")},
		"acme/no-cache":    {Rates: rates("0.1 0.1 0.1 0.1 0.4"), Tiers: []Tier{{128_000, rates("0.2 0.2 0.2 0.2 0.4")}}},
		"acme/embed":       {Rates: rates("0.02 0.02 0.02 0.02 0")},
	}
	_, list := liteLLMSample(t)
	for name, price := range want {
		if got, err := list.Lookup(name); err != nil || !reflect.DeepEqual(got, price) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, price)
		}
	}
	if names := list.Names(); len(names) != len(want) || !slices.IsSorted(names) {
		t.Errorf("names: %q", names)
	}
}

func TestLiteLLMOddEntriesFailOnlyWhenUsed(t *testing.T) {
	_, list := liteLLMSample(t)
	for name, want := range map[string]string{
		"acme/image":    `line 32: price "acme/image": it has no input_cost_per_token`,
		"acme/half":     `line 33: price "acme/half": it has no output_cost_per_token`,
		"acme/negative": `line 34: price "acme/negative": input_cost_per_token: -1e-06 is negative`,
		"acme/words":    `line 35: price "acme/words": input_cost_per_token: "ask sales" is not a decimal number`,
		"acme/note":     `line 36: price "acme/note": want an object`,
	} {
		_, err := list.Lookup(name)
		if err == nil || errors.Is(err, ErrNoSuchPrice) || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: error %v, want %s", name, err, want)
		}
	}
	for _, name := range []string{"sample_spec", "acme/absent"} {
		if _, err := list.Lookup(name); !errors.Is(err, ErrNoSuchPrice) {
			t.Errorf("%s: error %v, want ErrNoSuchPrice", name, err)
		}
	}
}

func TestLiteLLMEncodings(t *testing.T) {
	wide := func(text string, order binary.AppendByteOrder) (data []byte) {
		for _, unit := range utf16.Encode([]rune(text)) {
			data = order.AppendUint16(data, unit)
		}
		return data
	}
	text, want := liteLLMSample(t)
	for name, data := range map[string][]byte{
		"UTF-8 with a mark": []byte("\uFEFF" + text),
		"CRLF":              []byte(strings.ReplaceAll(text, "\n", "\r\n")),
		"UTF-16LE":          wide("\uFEFF"+text, binary.LittleEndian),
		"UTF-16BE":          wide("\uFEFF"+text, binary.BigEndian),
	} {
		if got, err := ParseLiteLLM(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", name, got.Names(), err)
		}
	}
}

func TestLiteLLMFileErrorsGiveTheLine(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                  "line 1: the file is empty",
		"\n[1]":                "line 2: want one JSON object",
		"{\n\"a\": {},\n}":     "line 3: not valid JSON",
		"{\n\"a\": {\"b\": 1":  "line 2: not valid JSON",
		"{\x00}\x00":           "line 1: this is not text; save the file as UTF-8", // UTF-16 with no mark
		"{}\n{}":               "line 2: not valid JSON",
		"<!DOCTYPE html>\n<p>": "line 1: not valid JSON",
	} {
		if _, err := ParseLiteLLM([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: error %v, want %s", text, err, want)
		}
	}
}

func dollars(tb testing.TB, text string) USD {
	tb.Helper()
	amount, err := ParseUSD(text)
	if err != nil {
		tb.Fatal(err)
	}
	return amount
}
