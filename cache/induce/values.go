package induce

import (
	"slices"
	"strings"
)

const (
	// Two values with less fixed text than this between them are one. Shorter text, such as " of the ", is shared by chance.
	shortestJoint = 12
	// A line that shares this much unbroken text is of the template, however long its values are.
	sureFixed = 24
)

// valuesInLine aligns one line of each text by its words. It returns the bytes of each value in each
// text, or nil if the lines have too little in common to be one line of a template.
func valuesInLine(texts [][]byte, lines []Span) (values [][]Span) {
	words, longest := make([]sequence, len(texts)), 0
	for i, text := range texts {
		words[i] = sequenceOf(text, slices.Collect(Words(text, lines[i])), lines[i].End)
		longest = max(longest, lines[i].Len())
	}
	first := &words[0]
	fixedWord := func(i int) string { return plain(first.spans[i].In(texts[0])) }
	kindOfGap := func(g gap) Kind { return kindOf(valuesOf(texts, bytesOf(words, g))) }

	var gaps []gap
	aligned := align(words)
	for i, g := range aligned {
		floor, ceiling := 0, len(first.spans)
		if len(gaps) > 0 {
			floor = gaps[len(gaps)-1][0].End
		}
		if i+1 < len(aligned) {
			ceiling = aligned[i+1][0].Start
		}
		if kind := kindOfGap(g); kind == Time || kind == Date || kind == Number {
			g = g.widened(timeWords(fixedWord, g[0].Start-1, floor-1, -1), timeWords(fixedWord, g[0].End, ceiling, 1))
		}
		if g[0].End < ceiling && fixedWord(g[0].End) == "." && arePassages(valuesOf(texts, bytesOf(words, g))) {
			g = g.widened(0, 1) // the last sentence's full stop is its own
		}
		if len(gaps) > 0 && first.bytes(Span{floor, g[0].Start}).Len() < shortestJoint &&
			!setsOffTime(plain(first.bytes(Span{floor, g[0].Start}).In(texts[0])), kindOfGap(gaps[len(gaps)-1]), kindOfGap(g)) {
			g, gaps = gaps[len(gaps)-1].join(g), gaps[:len(gaps)-1]
		}
		gaps = append(gaps, g)
	}

	fixed, longestFixed, from := 0, 0, lines[0].Start
	noteFixed := func(to int) {
		if hasLetters(plain(texts[0][from:to])) {
			fixed, longestFixed = fixed+to-from, max(longestFixed, to-from)
		}
	}
	for _, g := range gaps {
		value := bytesOf(words, g)
		for i, text := range texts {
			if LineEnd(value[i].In(text), 0).Len() > 0 {
				return nil // the lines end in different ways
			}
		}
		noteFixed(value[0].Start)
		values, from = append(values, value), value[0].End
	}
	noteFixed(lines[0].End)
	if len(values) == 0 {
		return nil
	}
	label := plain(texts[0][lines[0].Start:values[0][0].Start])
	kind := kindOf(valuesOf(texts, values[0]))
	plainlyAValue := len(values) == 1 && (kind == Path || kind == Time) && (hasLetters(label) || strings.Contains(label, "="))
	if longestFixed < sureFixed && 10*fixed < 3*longest && !isKey(label) && !plainlyAValue {
		return nil
	}
	return values
}

// setsOffTime reports whether a little fixed text parts a time from another value, as in "Ann. It is 09:30". The two last for different times.
func setsOffTime(joint string, before, after Kind) bool {
	return (before == Time) != (after == Time) && before != Date && after != Date && (hasLetters(joint) || strings.ContainsAny(joint, "|;"))
}

// timeWords counts the fixed words, from one towards a limit, that belong to the same time as a
// value beside them. In "Monday 2 March, 09:30 UTC" only the minutes may have changed so far.
func timeWords(word func(int) string, from, limit, step int) (n int) {
	bracketed := false
	for at := from; at != limit; at += step {
		switch w := word(at); {
		case isTimeWord(w), w == ")" && bracketed:
			n = (at-from)*step + 1
		case w == "(" && step > 0 && at+2 < limit && word(at+2) == ")" && isTimeWord(word(at+1)):
			bracketed = true
		case w == "." && step < 0 && at+2 <= from && word(at+1) == "" && isForeignDayOrMonth(word(at+2)):
			// as in "2. März"
		case !slices.Contains(timeJoints, w):
			return n
		}
	}
	return n
}

var timeJoints = []string{"", ",", "at", "on", "of", "+", "-", "de", "um", "à"}

func bytesOf(sequences []sequence, g gap) []Span {
	spans := make([]Span, len(g))
	for i := range g {
		spans[i] = sequences[i].bytes(g[i])
	}
	return spans
}

// valuesOf returns the different values that the texts have in their spans.
func valuesOf(texts [][]byte, spans []Span) (values []string) {
	for i, span := range spans {
		if value := plain(span.In(texts[i])); !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}
