package meter

import "cmp"

// Position is a place in a journal. Its JSON is a stored format.
type Position struct {
	Segment uint64 `json:"segment"`
	Offset  int64  `json:"offset"`
}

func (p Position) after(other Position) bool {
	return cmp.Or(cmp.Compare(p.Segment, other.Segment), cmp.Compare(p.Offset, other.Offset)) > 0
}

// Drained returns the place before which every record has been drained, and from which none has.
// It must follow a Drain that succeeded.
func (j *Journal) Drained() Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, seg := range j.segments {
		if !seg.sealed || seg.drained < seg.size {
			return Position{seg.number, seg.drained}
		}
	}
	return Position{Segment: j.newest + 1}
}

// KeepFrom keeps the records from a place on, even once they are drained, and
// has all later ones written after it. Nil keeps none.
func (j *Journal) KeepFrom(from *Position) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.keptFrom = from; from != nil && from.Offset > 0 {
		j.newest = max(j.newest, from.Segment)
	} else if from != nil && from.Segment > 0 {
		j.newest = max(j.newest, from.Segment-1)
	}
}
