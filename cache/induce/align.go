package induce

import (
	"slices"
	"sort"

	"github.com/cespare/xxhash/v2"
)

// sequence is one text as a list of lines or of words.
type sequence struct {
	spans  []Span
	hashes []uint64
	end    int // where the last item ends, or where the first would start
}

func sequenceOf(text []byte, items []Span, end int) sequence {
	s := sequence{spans: items, hashes: make([]uint64, len(items)), end: end}
	for i, item := range items {
		s.hashes[i] = xxhash.Sum64(item.In(text))
	}
	return s
}

// bytes returns the bytes that a run of items takes.
func (s *sequence) bytes(items Span) Span {
	start := func(i int) int {
		if i < len(s.spans) {
			return s.spans[i].Start
		}
		return s.end
	}
	return Span{start(items.Start), start(items.End)}
}

// gap is a place where sequences differ. It has a run of items for each, and some runs may be empty.
type gap []Span

// join returns the gap that reaches from g to the end of a later one.
func (g gap) join(later gap) gap {
	joined := slices.Clone(g)
	for i := range joined {
		joined[i].End = later[i].End
	}
	return joined
}

// widened returns the gap with so many more items at its start and its end. They may be negative.
func (g gap) widened(start, end int) gap {
	wide := slices.Clone(g)
	for i := range wide {
		wide[i] = Span{wide[i].Start - start, wide[i].End + end}
	}
	return wide
}

func (g gap) shortest() int {
	return slices.MinFunc(g, func(a, b Span) int { return a.Len() - b.Len() }).Len()
}

func (g gap) empty() bool { return !slices.ContainsFunc(g, func(s Span) bool { return s.Len() > 0 }) }

// align returns the gaps between what all the sequences have in common, in order. It is
// patience diff for any number of sequences: items that each has exactly once are
// matched first, which keeps blank lines and common words from pairing up by chance.
func align(sequences []sequence) []gap {
	whole := make(gap, len(sequences))
	for i, s := range sequences {
		whole[i].End = len(s.hashes)
	}
	const deepest = 8 // keeps the time linear
	return alignWithin(nil, sequences, whole, deepest)
}

func alignWithin(gaps []gap, sequences []sequence, within gap, depth int) []gap {
	allEqual := func(index func(Span) int) bool {
		for i, s := range sequences {
			if within[i].Len() == 0 || s.hashes[index(within[i])] != sequences[0].hashes[index(within[0])] {
				return false
			}
		}
		return true
	}
	for allEqual(func(s Span) int { return s.Start }) {
		for i := range within {
			within[i].Start++
		}
	}
	for allEqual(func(s Span) int { return s.End - 1 }) {
		for i := range within {
			within[i].End--
		}
	}
	if within.empty() {
		return gaps
	}
	var anchors [][]int
	if depth > 0 {
		anchors = uniqueAnchors(sequences, within)
	}
	if len(anchors) == 0 {
		return append(gaps, within)
	}
	for _, anchor := range anchors {
		before := make(gap, len(within))
		for i := range within {
			before[i], within[i].Start = Span{within[i].Start, anchor[i]}, anchor[i]+1
		}
		gaps = alignWithin(gaps, sequences, before, depth-1)
	}
	return alignWithin(gaps, sequences, within, depth-1)
}

// uniqueAnchors returns the items that each sequence has exactly once, and in
// the same order. Each is given by its index in every sequence.
func uniqueAnchors(sequences []sequence, within gap) (anchors [][]int) {
	const repeated = -1
	for i, s := range sequences {
		places := make(map[uint64]int, within[i].Len())
		for at := within[i].Start; at < within[i].End; at++ {
			if _, seen := places[s.hashes[at]]; seen {
				places[s.hashes[at]] = repeated
			} else {
				places[s.hashes[at]] = at
			}
		}
		if i == 0 {
			for at := within[0].Start; at < within[0].End; at++ {
				if places[s.hashes[at]] == at {
					anchors = append(anchors, append(make([]int, 0, len(sequences)), at))
				}
			}
			continue
		}
		shared := anchors[:0]
		for _, anchor := range anchors {
			if at, found := places[sequences[0].hashes[anchor[0]]]; found && at != repeated {
				shared = append(shared, append(anchor, at))
			}
		}
		if anchors = longestRising(shared, i); len(anchors) == 0 {
			break
		}
	}
	return anchors
}

// longestRising returns the most anchors whose indexes in one sequence rise.
func longestRising(anchors [][]int, sequence int) [][]int {
	var tails []int // for each length, the anchor that ends the lowest such run
	previous := make([]int, len(anchors))
	for i, anchor := range anchors {
		length := sort.Search(len(tails), func(n int) bool { return anchors[tails[n]][sequence] >= anchor[sequence] })
		if length > 0 {
			previous[i] = tails[length-1]
		}
		if length == len(tails) {
			tails = append(tails, i)
		}
		tails[length] = i
	}
	rising := make([][]int, len(tails))
	for n, i := len(tails)-1, 0; n >= 0; n, i = n-1, previous[i] {
		if n == len(tails)-1 {
			i = tails[n]
		}
		rising[n] = anchors[i]
	}
	return rising
}
