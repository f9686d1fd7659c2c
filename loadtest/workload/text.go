package workload

import "strings"

// Each word is one token on the simulated engine, and in most real vocabularies.
var words = [64]string{
	" the", " a", " of", " and", " in", " to", " for", " with", " on", " is", " as", " by", " not", " or", " if", " it",
	" order", " report", " price", " team", " plan", " list", " note", " file", " page", " item", " case", " rule",
	" check", " send", " find", " keep", " read", " write", " ask", " show", " give", " take", " make", " use",
	" first", " last", " next", " new", " old", " short", " long", " open", " each", " every", " other", " same",
	" before", " after", " when", " where", " answer", " result", " change", " number", " reason", " detail", " account", " service",
}

// writeText adds so many tokens. A shorter text is a prefix of a longer one with the same seed.
func writeText(b *strings.Builder, seed uint64, tokens int) {
	const wordsPerDraw = 10 // of six bits
	var bits uint64
	for i := range tokens {
		if i%wordsPerDraw == 0 {
			bits = derive(seed, uint64(i))
		}
		b.WriteString(words[bits%uint64(len(words))])
		bits /= uint64(len(words))
	}
}

// text returns so many tokens that depend only on the seed.
func text(seed uint64, tokens int) string {
	var b strings.Builder
	writeText(&b, seed, tokens)
	return strings.TrimSpace(b.String())
}
