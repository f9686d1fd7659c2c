package learned

import (
	"slices"

	"github.com/sluice-gateway/sluice/cache/induce"
)

// A template comes from as few as four texts, and once it fits, nothing more of them is sampled. That is
// too soon where it moves a long value that is not plainly data. The value may hold the fixed text of several
// applications that share a few lines, or the first few passages may have read as orders by chance.
// So each gateway looks at some more of those texts.

const (
	mostReviewed = 96
	// A shorter value has no fixed text in it that is worth finding.
	leastReviewed = 256
)

// wantsReview reports whether a text that has the template is to be sampled all the same.
func (e *entry) wantsReview(values []induce.Span) bool {
	if e.Source != System || e.use.reviewed.Load() >= mostReviewed {
		return false
	}
	for i, value := range values {
		if e.Moves(i) && e.Slots[i].Freedom != induce.Free && value.Len() >= leastReviewed {
			return true
		}
	}
	return false
}

// corrects reports whether a template is better than the one under review that the group's first text has. It
// is if it finds far more fixed text, or if it is the same but for its judgement, which a full group gives once.
func corrects(t *Template, group []*sample) bool {
	s := group[0]
	old, _ := s.team.templates.Load().match(&Text{Source: s.source, Key: s.key, Bytes: s.text}, nil)
	switch {
	case old == nil:
		return false
	case old.Digest() != t.Digest():
		return t.FixedAfter(-1) >= 2*old.FixedAfter(-1)+leastReviewed
	case len(group) < mostSamples || old.use.judgedAgain.Swap(true):
		return false
	}
	t.PerRequest = old.PerRequest
	return !slices.EqualFunc(t.Slots, old.Slots, func(a, b induce.Slot) bool { return a.Freedom == b.Freedom })
}
