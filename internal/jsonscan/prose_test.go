package jsonscan

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func BenchmarkProse(b *testing.B) {
	random, text := rand.New(rand.NewPCG(1, 1)), []byte(`"`)
	for len(text) < 1<<20 { // too long for the processor to learn where the lines end
		text = append(text, strings.Repeat("words", 10+random.IntN(20))+`.\n`...)
	}
	text = append(text, '"')
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if s := New(text); s.Span().Len() != len(text) {
			b.Fatal(s.End())
		}
	}
}

func TestLongStringsAgreeWithEncodingJSONAtEveryOffset(t *testing.T) {
	for _, odd := range []string{`"`, `\`, `\n`, `\\n`, `\\\n`, `\"`, `\x`, `\u00e9`, `\u00`, "\n", "\x1f", "\x7f", "é", `\n"`, `\\"`, `\\\"`, `\""`, `\t`, `\"\"\t\"`} {
		for before := range 70 {
			for _, after := range []int{0, 1, 14, 15, 16, 17, 40} {
				text := []byte(`"` + strings.Repeat("a", before) + odd + strings.Repeat("n", after) + `"`)
				s := New(text)
				if s.Span(); (s.End() == nil) != json.Valid(text) {
					t.Fatalf("%q: error %v", text, s.End())
				}
			}
		}
	}
}

func TestStringsFullOfEscapesEndWhereEncodingJSONSays(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 1)), []string{`\"`, `\\`, `\n`, `\t`, "t", "a", "several words", "and some more of them"}
	for range 20_000 {
		text := []byte(`"`)
		for range random.IntN(20) {
			text = append(text, pieces[random.IntN(len(pieces))]...)
		}
		text = append(text, '"')
		if s := New(append(slices.Clip(text), strings.Repeat(`"`, random.IntN(20))...)); !json.Valid(text) || s.Span().Len() != len(text) {
			t.Fatalf("%s does not end at its end", text)
		}
	}
}
