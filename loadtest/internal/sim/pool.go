package sim

// slot is a place in KV memory.
type slot int

// ring is the sentinel of the free list. It holds no block.
const ring slot = 0

type block struct {
	id         BlockID
	cached     bool // id is set, and the index points here
	refs       int
	prev, next slot // in the free list, while refs is 0
}

// pool is the KV memory and the prefix cache, which are one thing: a block that
// nobody holds keeps its contents until the slot is needed. The free list has
// empty blocks first and then cached ones, least recently used first.
type pool struct {
	blocks []block
	index  map[BlockID]slot
	free   int
}

func newPool(size int) *pool {
	p := &pool{blocks: make([]block, size+1), index: make(map[BlockID]slot)}
	for i := range size {
		p.link(slot(i+1), p.blocks[ring].prev)
	}
	return p
}

func (p *pool) size() int { return len(p.blocks) - 1 }

// reserve takes n blocks, of which the first hits already hold the longest
// cached start of prefix. If there is no room it takes none.
func (p *pool) reserve(prefix []BlockID, n int) (held []slot, hits int, ok bool) {
	needed := n
	for _, id := range prefix {
		at, found := p.index[id]
		if !found {
			break
		}
		hits++
		if p.blocks[at].refs > 0 {
			needed--
		}
	}
	if needed > p.free {
		return nil, 0, false
	}
	held = make([]slot, n)
	for i, id := range prefix[:hits] {
		held[i] = p.index[id]
		p.retain(held[i])
	}
	for i := hits; i < n; i++ {
		held[i] = p.allocate()
	}
	return held, hits, true
}

// allocate takes an empty block, evicting if it must. One must be free.
func (p *pool) allocate() slot {
	at := p.blocks[ring].next
	if b := &p.blocks[at]; b.cached {
		delete(p.index, b.id)
		b.cached = false
	}
	p.retain(at)
	return at
}

// publish caches a block that has just filled up, and returns the slot that the
// caller holds from now on: another one, if the contents were cached already.
func (p *pool) publish(at slot, id BlockID) slot {
	if twin, found := p.index[id]; found {
		p.retain(twin)
		p.release(at)
		return twin
	}
	p.blocks[at].id, p.blocks[at].cached = id, true
	p.index[id] = at
	return at
}

func (p *pool) retain(at slot) {
	b := &p.blocks[at]
	if b.refs == 0 {
		p.blocks[b.prev].next, p.blocks[b.next].prev = b.next, b.prev
		p.free--
	}
	b.refs++
}

func (p *pool) release(at slot) {
	b := &p.blocks[at]
	b.refs--
	switch {
	case b.refs > 0:
	case b.cached:
		p.link(at, p.blocks[ring].prev)
	default:
		p.link(at, ring)
	}
}

// link puts a block in the free list.
func (p *pool) link(at, after slot) {
	before := p.blocks[after].next
	p.blocks[at].prev, p.blocks[at].next = after, before
	p.blocks[after].next, p.blocks[before].prev = at, at
	p.free++
}
