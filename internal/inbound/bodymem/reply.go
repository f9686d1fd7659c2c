package bodymem

// A team's large replies wait for its earlier ones once those hold 1/replyShare of the limit.
const replyShare = 4

// Reply is the memory that a large reply holds until its client has read it.
// Nothing here waits: a caller that is refused asks again.
type Reply struct {
	allocation Allocation
	hasTurn    bool
}

// Reply returns an empty allocation for a team's reply.
func (p *Pool) Reply(team string, limit int) Reply {
	return Reply{allocation: p.Allocation(team, limit)}
}

// Bytes returns the size that is counted.
func (r *Reply) Bytes() int { return r.allocation.bytes }

// TakeTurn reports whether the reply may be read now. A team reads one large reply at a time,
// because replies of unknown length that grew together could each wait for the others' memory.
func (r *Reply) TakeTurn() bool {
	a := &r.allocation
	r.hasTurn = a.team.replies.Load() < a.limit/replyShare && a.team.reading.CompareAndSwap(false, true)
	return r.hasTurn
}

// EndTurn lets the team's next reply be read. It does nothing if this one has no turn.
func (r *Reply) EndTurn() {
	if r.hasTurn {
		r.hasTurn = false
		r.allocation.team.reading.Store(false)
	}
}

// Resize changes the size that is counted, and reports false if a larger one does not fit.
func (r *Reply) Resize(size int) bool {
	a := &r.allocation
	more := max(size, 0) - a.bytes
	if more <= 0 {
		a.add(more)
	} else if !a.Grow(more) {
		return false
	}
	a.team.replies.Add(int64(more))
	return true
}

// Free gives back everything.
func (r *Reply) Free() {
	if r.Bytes() > 0 {
		r.Resize(0)
	}
}
