package learned

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/cache/induce"
	"github.com/sluice-gateway/sluice/cache/internal/hashing"
)

// sample is a text that would miss the cache, as the learner keeps it.
type sample struct {
	team *Team
	place
	turn  Turn
	text  []byte
	tools []uint64 // in place of the text, for a ToolSet
	// exchanges is from the Conversation that followed the text.
	exchanges []uint64
	// seenAs is the key of its residue in the Library's seenTexts, as of when it was offered.
	seenAs uint64
	// review is set if the text has a template, which is under review.
	review bool
	// revise, if set, is the id of a template whose lifetimes are out of date. Then there is no text.
	revise string

	features []feature // sorted by hash
}

// feature is a line of a text, or a few words in a row. Texts of one template share many.
type feature struct {
	hash  uint64
	bytes int
}

func (s *sample) size() int { return len(s.text) + 8*len(s.tools) + 16*len(s.features) + 256 }

// sketch fills in the features. Runs of words find a template whose every line has a value in it.
func (s *sample) sketch() {
	for _, name := range s.tools {
		s.features = append(s.features, feature{name, 1})
	}
	const wordsInRun, runsKept = 6, 4
	for line := range induce.Lines(s.text) {
		var run [wordsInRun]induce.Span
		n := 0
		for word := range induce.Words(s.text, line) {
			run[n%wordsInRun] = word
			n++
			if n < wordsInRun {
				continue
			}
			// A long text keeps only the runs whose hashes say so, which are the same ones in every text.
			hash := xxhash.Sum64(s.text[run[n%wordsInRun].Start:word.End])
			if hash%runsKept == 0 {
				s.features = append(s.features, feature{hash, runsKept * 3})
			} else if nearEnd := min(word.Start, len(s.text)-word.End) < 256; nearEnd {
				s.features = append(s.features, feature{hash, 1})
			}
		}
		s.features = append(s.features, feature{hashing.Mix(xxhash.Sum64(line.In(s.text)), 0), min(line.Len(), 24)})
	}
	slices.SortFunc(s.features, func(a, b feature) int { return cmp.Compare(a.hash, b.hash) })
	s.features = slices.Clone(slices.CompactFunc(s.features, func(a, b feature) bool { return a.hash == b.hash }))
}

// shared estimates how much two samples have in common: bytes of text, or a number of tools.
func (s *sample) shared(other *sample) (n int) {
	for a, b := s.features, other.features; len(a) > 0 && len(b) > 0; {
		switch {
		case a[0].hash < b[0].hash:
			a = a[1:]
		case a[0].hash > b[0].hash:
			b = b[1:]
		default:
			n, a, b = n+a[0].bytes, a[1:], b[1:]
		}
	}
	return n
}

// anchorsOf returns the lowest hashes of the features that all the samples have.
func anchorsOf(samples []*sample) (anchors []uint64) {
	const mostAnchors = 8
	for _, f := range samples[0].features {
		lacks := func(s *sample) bool {
			_, found := slices.BinarySearchFunc(s.features, f.hash, func(f feature, hash uint64) int { return cmp.Compare(f.hash, hash) })
			return !found
		}
		if len(anchors) < mostAnchors && !slices.ContainsFunc(samples[1:], lacks) {
			anchors = append(anchors, f.hash>>16) // JSON keeps 48 bits exactly
		}
	}
	return anchors
}

// examplesOf returns the last exchange that all the samples have, or 0.
func examplesOf(samples []*sample) uint64 {
	for _, exchange := range slices.Backward(samples[0].exchanges) {
		if !slices.ContainsFunc(samples, func(s *sample) bool { return !slices.Contains(s.exchanges, exchange) }) {
			return exchange
		}
	}
	return 0
}

// intersect returns the numbers that two sorted lists share.
func intersect(a, b []uint64) []uint64 {
	return slices.DeleteFunc(slices.Clone(a), func(n uint64) bool { return !has(b, n) })
}

func hasAll(sorted, wanted []uint64) bool {
	return !slices.ContainsFunc(wanted, func(n uint64) bool { return !has(sorted, n) })
}

func has(sorted []uint64, n uint64) bool {
	_, found := slices.BinarySearch(sorted, n)
	return found
}
