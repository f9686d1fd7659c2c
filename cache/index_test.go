package cache

import (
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
	f.Take(scan(t, wire.Chat, `{"model":"m",`+members+`}`), model, TokenRates{PerByte: 1, PerMedia: 1000})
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
		model, members   string
		shared           int
		sameConversation bool
	}{
		"other sampling":          {"m", `"temperature":1,` + chat(system, hi) + "," + strings.TrimSuffix(tools, ","), all, true},
		"a later turn":            {"m", tools + chat(system, hi, `{"role":"assistant","content":"yes"}`, hi), all, true},
		"keys in another order":   {"m", `"tools":[{"function":{"parameters":{},"name":"a"}}],` + chat(system, `{"content": "hi", "role": "user"}`), all, true},
		"another short question":  {"m", tools + chat(system, `{"role":"user","content":"ho"}`), all - 4, false},
		"another role":            {"m", tools + chat(system, `{"role":"assistant","content":"hi"}`), all - 4, false},
		"other tools":             {"m", strings.Replace(tools, `"a"`, `"b"`, 1) + chat(system, hi), 2000, false},
		"a change near the end":   {"m", tools + chat(strings.Replace(system, `s"}`, `x"}`, 1), hi), 7 * shortestBlock, false},
		"another model":           {"n", tools + chat(system, hi), 0, false},
		"another salt":            {"m", `"cache_salt":"x",` + tools + chat(system, hi), 0, false},
		"other template argument": {"m", `"chat_template_kwargs":{"thinking":true},` + tools + chat(system, hi), 0, false},
	} {
		f := fingerprint(t, c.model, c.members)
		if got := index.Match(f.Blocks); got != c.shared || (f.Conversation == first.Conversation) != c.sameConversation {
			t.Errorf("%s: shares %d tokens, want %d; same conversation: %v", name, got, c.shared, f.Conversation == first.Conversation)
		}
	}
}

func TestAnImageIsNotCountedByItsBytes(t *testing.T) {
	withImage := func(data string) *Fingerprint {
		return fingerprint(t, "m", `"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"`+data+`"}}]}]`)
	}
	a, b := withImage(strings.Repeat("A", 1<<20)), withImage(strings.Repeat("B", 1<<20))
	if a.Tokens() != 1002 || a.Conversation == b.Conversation {
		t.Errorf("%d tokens; told apart: %v", a.Tokens(), a.Conversation != b.Conversation)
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
	if most := capacity/tokensPerEntry + 3; len(index.places) > most || len(index.entries) > most {
		t.Errorf("%d places and %d entries", len(index.places), len(index.entries))
	}
	if got := index.Match([]Block{{Hash: 0, Tokens: 1}, {Hash: 1, Tokens: 2}}); got != 1 {
		t.Errorf("the first prompt matches %d tokens, want only the start that all share", got)
	}
}

func TestIndexIsAnLRUThatDropsTailsFirst(t *testing.T) {
	const blockTokens, room = 100, 12
	rapid.Check(t, func(t *rapid.T) {
		index := NewIndex(room * blockTokens)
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
			held = held[:min(len(held), room)]
		}
	})
}
