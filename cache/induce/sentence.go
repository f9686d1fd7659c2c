package induce

import (
	"strings"
	"unicode/utf8"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// SentenceAround returns the sentence that a value stands in, or as much of it as lies within some
// bounds and near the value. It reports whether the sentence goes on before the span, and after it.
func SentenceAround(text []byte, value, within Span) (sentence Span, goesBack, goesOn bool) {
	sentence.Start, goesBack = sentenceStart(text, Span{within.Start, value.Start})
	sentence.End, goesOn = sentenceEnd(text, Span{value.End, within.End})
	return sentence, goesBack, goesOn
}

func sentenceStart(text []byte, before Span) (start int, goesBack bool) {
	const reach = 160
	clipped := before.Len() > reach
	if clipped {
		before.Start = before.End - reach
		for before.Start < before.End && (insideEscape(text, before.Start) || !utf8.RuneStart(text[before.Start])) {
			before.Start++
		}
	}
	start, goesBack = before.Start, before.Start > 0
	for word := range Words(text, before) {
		switch r, _ := jsonscan.DecodeRune(word.In(text)); {
		case r == '\n' || endsSentence(text, word):
			start, goesBack = word.End, false
		case word.Start == start && r == ' ', word.Start == before.Start && clipped: // the latter may be half a word
			start = word.End
		}
	}
	return start, goesBack
}

func sentenceEnd(text []byte, after Span) (end int, goesOn bool) {
	const reach = 80
	for word := range Words(text, after) {
		switch r, _ := jsonscan.DecodeRune(word.In(text)); {
		case r == '\n' || r == '\r':
			return word.Start, false
		case endsSentence(text, word):
			return word.End, false
		case word.End-after.Start > reach:
			return word.Start, true
		}
	}
	return after.End, after.End < len(text)
}

func endsSentence(text []byte, word Span) bool {
	r, _ := jsonscan.DecodeRune(word.In(text))
	return strings.ContainsRune("。！？", r) || strings.ContainsRune(".!?", r) && word.End < len(text) && text[word.End] == ' '
}
