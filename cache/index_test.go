package cache

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/internal/wire"
)

// fingerprint counts a token for every byte, and 1,000 for an image.
func fingerprint(t *testing.T, model, members string) *Fingerprint {
	t.Helper()
	f := new(Fingerprint)
	f.Take(scan(t, wire.Chat, `{"model":"m",`+members+`}`), Scope{Model: model}, TokenRates{PerByte: 1, PerMedia: 1000})
	return f
}

func TestWhatAPromptShares(t *testing.T) {
	system := `{"role":"system","content":"` + strings.Repeat("s", 1998) + `"}` // 2,000 bytes with its quotes
	const (
		hi    = `{"role":"user","content":"hi"}`
		tool  = `{"function":{"name":"a","parameters":{}}}`
		tools = `"tools":[` + tool + `],`
		all   = 2000 + len(tool) + 4
	)
	chat := func(messages ...string) string { return `"messages":[` + strings.Join(messages, ",") + `]` }
	first := fingerprint(t, "m", tools+chat(system, hi))
	index := NewIndex(1 << 20)
	index.Add(first.Blocks)

	for name, c := range map[string]struct {
		model, members string
		shared         int
	}{
		"other sampling":          {"m", `"temperature":1,` + chat(system, hi) + "," + strings.TrimSuffix(tools, ","), all},
		"a later turn":            {"m", tools + chat(system, hi, `{"role":"assistant","content":"yes"}`, hi), all},
		"keys in another order":   {"m", `"tools":[{"function":{"parameters":{},"name":"a"}}],` + chat(system, `{"content": "hi", "role": "user"}`), all},
		"another short question":  {"m", tools + chat(system, `{"role":"user","content":"ho"}`), all - 4},
		"another role":            {"m", tools + chat(system, `{"role":"assistant","content":"hi"}`), all - 4},
		"other tools":             {"m", strings.Replace(tools, `"a"`, `"b"`, 1) + chat(system, hi), 2000},
		"a change near the end":   {"m", tools + chat(strings.Replace(system, `s"}`, `x"}`, 1), hi), 7 * shortestBlock},
		"another model":           {"n", tools + chat(system, hi), 0},
		"another salt":            {"m", `"cache_salt":"x",` + tools + chat(system, hi), 0},
		"other template argument": {"m", `"chat_template_kwargs":{"thinking":true},` + tools + chat(system, hi), 0},
	} {
		f := fingerprint(t, c.model, c.members)
		if got := index.Match(f.Blocks); got != c.shared {
			t.Errorf("%s: shares %d tokens, want %d", name, got, c.shared)
		}
	}
}

func TestAnImageIsNotCountedByItsBytes(t *testing.T) {
	withImage := func(data string) *Fingerprint {
		return fingerprint(t, "m", `"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"`+data+`"}}]}]`)
	}
	a, b := withImage(strings.Repeat("A", 1<<20)), withImage(strings.Repeat("B", 1<<20))
	if a.Tokens() != 1002 || a.Blocks[0] == b.Blocks[0] {
		t.Errorf("%d tokens; told apart: %v", a.Tokens(), a.Blocks[0] != b.Blocks[0])
	}
}

func TestBlocksAreFewWhateverThePrompt(t *testing.T) {
	long := fingerprint(t, "m", `"messages":[{"role":"user","content":"`+strings.Repeat("x", 10<<20)+`"}]`)
	many := fingerprint(t, "m", `"messages":[`+strings.Repeat(`{"role":"user","content":"x"},`, 100_000)+`{}]`)
	if len(long.Blocks) > 300 || len(many.Blocks) > mostShortBlocks+300 {
		t.Errorf("%d and %d blocks", len(long.Blocks), len(many.Blocks))
	}
}

func TestAMillionPromptsLevelOff(t *testing.T) {
	const capacity = 100_000
	index := NewIndex(capacity)
	for i := range uint64(1_000_000) {
		index.Add([]Block{{Hash: 0, Tokens: 1}, {Hash: i + 1, Tokens: 2}})
	}
	if most := capacity/tokensPerEntry + 3; index.byHash.len > most || len(index.entries) > most {
		t.Errorf("%d places and %d entries", index.byHash.len, len(index.entries))
	}
	if got := index.Match([]Block{{Hash: 0, Tokens: 1}, {Hash: 1, Tokens: 2}}); got != 1 {
		t.Errorf("the first prompt matches %d tokens, want only the start that all share", got)
	}
}

func TestIndexIsAnLRUThatDropsTailsFirst(t *testing.T) {
	const blockTokens, mostBlocks = 100, 12
	rapid.Check(t, func(t *rapid.T) {
		index := NewIndex(mostBlocks * blockTokens)
		var held []string // prefixes, the most recently used first
		hashes := map[string]uint64{}
		for _, text := range rapid.SliceOfN(rapid.StringMatching(`[ab]{1,15}`), 1, 40).Draw(t, "prompts") {
			var blocks []Block
			var prefixes []string
			want := 0
			for i := range text {
				prefix := text[:i+1]
				if hashes[prefix] == 0 {
					hashes[prefix] = uint64(len(hashes) + 1)
				}
				blocks, prefixes = append(blocks, Block{hashes[prefix], (i + 1) * blockTokens}), append(prefixes, prefix)
				if slices.Contains(held, prefix) {
					want += blockTokens
				}
			}
			if got := index.Match(blocks); got != want {
				t.Fatalf("%s matches %d tokens, want %d, of %v", text, got, want, held)
			}
			index.Add(blocks)
			held = slices.Concat(prefixes, slices.DeleteFunc(held, func(p string) bool { return strings.HasPrefix(text, p) }))
			held = held[:min(len(held), mostBlocks)]
		}
	})
}

// prompt returns the blocks of a prompt of 1,000 tokens that shares nothing with any other.
func prompt(n uint64) []Block { return []Block{{2 * n, 500}, {2*n + 1, 1000}} }

func heldOf(index *Index, n uint64) (held []int) {
	for i := range n {
		held = append(held, index.Match(prompt(i)))
	}
	return held
}

func TestIndexIsCorrectedByTwoMisses(t *testing.T) {
	index := NewIndex(1 << 20)
	send := func(n uint64, cached int) { index.Correct(index.Add(prompt(n)), cached, cached < 1000) }
	for n := range uint64(7) {
		send(n, 0)
	}
	send(4, 0)
	send(1, 1000) // which is older, so the first miss meant nothing
	send(5, 0)
	if held := heldOf(index, 7); slices.Contains(held, 0) {
		t.Fatalf("one miss has changed the index: %v", held)
	}
	send(3, 100)
	if got, want := heldOf(index, 7), []int{0, 1000, 0, 1000, 1000, 1000, 1000}; !slices.Equal(got, want) {
		t.Errorf("it holds %v, want %v", got, want)
	}
}

func TestTwinsThatBothMissCorrectNothing(t *testing.T) {
	index := NewIndex(1 << 20)
	index.Correct(index.Add(prompt(0)), 0, false)
	for _, insertion := range []Insertion{index.Add(prompt(1)), index.Add(prompt(1)), index.Add(prompt(1))} {
		index.Correct(insertion, 0, true)
	}
	if got := heldOf(index, 2); !slices.Equal(got, []int{1000, 1000}) {
		t.Errorf("it holds %v", got)
	}
}

func TestRetractingAndResizing(t *testing.T) {
	index := NewIndex(1 << 20)
	index.Add(prompt(0)[:1])
	index.Retract(prompt(0), index.Add(prompt(0)))
	refused := index.Add(prompt(1))
	index.Add(prompt(1))
	index.Retract(prompt(1), refused)
	if got := heldOf(index, 2); !slices.Equal(got, []int{500, 1000}) {
		t.Errorf("after retracting it holds %v", got)
	}
	index.Resize(500)
	if got := heldOf(index, 2); !slices.Equal(got, []int{0, 500}) {
		t.Errorf("after shrinking it holds %v", got)
	}
}

// Hashes can collide, and a client can choose its text so that they do.
func TestAPromptThatRepeatsABlockLeavesTheIndexWhole(t *testing.T) {
	index := NewIndex(1 << 20)
	index.Add([]Block{{1, 100}, {2, 200}, {2, 300}, {3, 400}, {1, 500}})
	if latest := index.Latest(10); len(latest) != 3 {
		t.Fatalf("the index lists %v, want three blocks", latest)
	}
	index.Resize(0)
	if held, _ := index.Size(); held != 0 || index.byHash.len != 0 {
		t.Errorf("an index with no capacity holds %d tokens in %d blocks", held, index.byHash.len)
	}
}

func TestBackfillIsOlderThanWhatAnIndexHas(t *testing.T) {
	prompt := func(n uint64) []Block { return []Block{{n, 100}, {n + 1, 300}} }
	veteran, newcomer := NewIndex(10_000), NewIndex(700)
	for _, n := range []uint64{10, 20, 30} {
		veteran.Add(prompt(n))
	}
	newcomer.Add(prompt(40))
	newcomer.Backfill(veteran.Latest(100))
	var held []int
	for _, n := range []uint64{10, 20, 30, 40} {
		held = append(held, newcomer.Match(prompt(n)))
	}
	if want := []int{0, 100, 300, 300}; !reflect.DeepEqual(held, want) {
		t.Errorf("it holds %v, want %v", held, want)
	}
}
