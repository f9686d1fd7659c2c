package wire

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestDenseCharactersAreCountedWhereverTheyStand(t *testing.T) {
	pieces := []struct {
		text  string
		dense int
	}{{"a word ", 0}, {"/:", 0}, {"7", 1}, {"2026", 4}, {"é", 0}, {"東", 1}, {`\n`, 0}, {`\u00e9`, 0}, {`\u6771`, 1}}
	r := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var text strings.Builder
		want := 0
		for range r.IntN(30) {
			piece := pieces[r.IntN(len(pieces))]
			text.WriteString(piece.text)
			want += piece.dense
		}
		if got := countDense([]byte(text.String())); got != want {
			t.Fatalf("%q has %d, want %d", text.String(), got, want)
		}
	}
}
