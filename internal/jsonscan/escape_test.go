package jsonscan

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestEverySpellingHasOneCanonicalForm(t *testing.T) {
	// Each character's canonical spelling comes first.
	spellings := [][]string{
		{"a", `\u0061`}, {"u"}, {"/", `\/`, `\u002F`}, {`\\`, `\u005c`}, {`\"`, `\u0022`}, {`\n`, `\u000A`}, {`\u001f`, `\u001F`},
		{"é", `\u00E9`}, {"😀", `\ud83d\uDE00`}, {"\uFFFD.", `\ud83d.`, `\ude00.`}, {strings.Repeat("prose ", 5)},
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		var spelt, want, got []byte
		for range random.IntN(40) {
			forms := spellings[random.IntN(len(spellings))]
			spelt, want = append(spelt, forms[random.IntN(len(forms))]...), append(want, forms[0]...)
		}
		for rest, scratch := spelt, make([]byte, 8); len(rest) > 0; {
			var piece []byte
			piece, rest = NextCanonical(rest, scratch)
			got = append(got, piece...)
		}
		if string(got) != string(want) {
			t.Fatalf("%s\n got %s\nwant %s", spelt, got, want)
		}
		var decoded string
		if err := json.Unmarshal([]byte(`"`+string(spelt)+`"`), &decoded); err != nil || string(AppendUnescaped(nil, spelt)) != decoded {
			t.Fatalf("%s is %q, want %q (%v)", spelt, AppendUnescaped(nil, spelt), decoded, err)
		}
	}
}
