package cache

import (
	"cmp"
	"slices"
)

// Adopt merges in a line that was stored, or that another gateway has. Learners
// that adopt the same lines, in any order, come to move the same ones. It returns
// the merged line. Fresh is set if this Learner's version changed, and ahead if theirs is out of date.
func (l *Learner) Adopt(theirs VolatileLine) (merged VolatileLine, fresh, ahead bool) {
	if len(theirs.Pattern.Slots) == 0 || len(theirs.Pattern.Fixed) != len(theirs.Pattern.Slots)+1 {
		return theirs, false, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	team := l.teamLocked(theirs.Team)
	ours := team.find(theirs.ID)
	switch {
	case ours == nil && theirs.State == Seen && team.candidates.Len() >= mostCandidates:
		return theirs, false, false // taking it would evict a line, and gateways would evict each other's for ever
	case ours == nil:
		ours, fresh = &watchedLine{VolatileLine: theirs}, true
		if !theirs.isRule() {
			team.candidates.Add(ours.ID, ours)
		}
	default:
		order, anchors := ours.compare(&theirs), joinAnchors(ours.Anchors, theirs.Anchors)
		fresh, ahead = order < 0 || lacksAny(ours.Anchors, anchors), order > 0 || lacksAny(theirs.Anchors, anchors)
		if order < 0 {
			ours.VolatileLine = theirs
		}
		ours.Anchors = anchors
	}
	if fresh && ours.isRule() {
		team.addRule(ours)
	}
	return ours.VolatileLine, fresh, ahead
}

// compare is positive if v wins over another version of the line. An operator's latest
// switch wins. Otherwise the more advanced state does, and of equal states the earlier.
func (v *VolatileLine) compare(other *VolatileLine) int {
	progress := func(line *VolatileLine) int { return slices.Index([]LineState{Seen, Suggested, On, Off}, line.State) }
	switch {
	case v.By != "" && other.By != "":
		return cmp.Or(v.Since.Compare(other.Since), progress(v)-progress(other))
	case v.By != "" || other.By != "":
		return len(v.By) - len(other.By)
	}
	return cmp.Or(progress(v)-progress(other), other.Since.Compare(v.Since))
}

func joinAnchors(ours, theirs []uint64) []uint64 {
	if !lacksAny(ours, theirs) {
		return ours
	}
	joined := slices.Compact(slices.Sorted(slices.Values(slices.Concat(ours, theirs))))
	return joined[:min(len(joined), mostAnchors)]
}

func lacksAny(anchors, of []uint64) bool {
	return slices.ContainsFunc(of, func(anchor uint64) bool { return !slices.Contains(anchors, anchor) })
}
