package cache

import "sort"

// tokensPerEntry bounds an Index's memory: it has at most one entry for this
// many tokens of capacity, however short the prompts are.
const tokensPerEntry = 16

// Index remembers the blocks that one replica should hold, forgetting the least
// recently sent as the replica's own cache does. It is not safe for concurrent use.
//
// A prompt's later blocks are always forgotten before its earlier ones, so
// whatever an Index holds of a prompt is a prefix.
type Index struct {
	capacity, held int // tokens
	places         map[uint64]int32
	// entries is a ring through entry 0, from the most recent to the least. It
	// has no pointers, so the garbage collector need not walk it.
	entries []entry
	free    int32 // a list through next
}

type entry struct {
	hash       uint64
	tokens     int32
	prev, next int32
}

// NewIndex returns an empty Index of a cache that holds capacity tokens.
func NewIndex(capacity int) *Index {
	x := &Index{capacity: capacity}
	x.Clear()
	return x
}

// Clear forgets everything, as a replica does when it restarts.
func (x *Index) Clear() {
	*x = Index{capacity: x.capacity, places: map[uint64]int32{}, entries: make([]entry, 1)}
}

// Match returns how many of the prompt's tokens the replica should hold.
func (x *Index) Match(prompt []Block) int {
	missing := func(i int) bool {
		_, held := x.places[prompt[i].Hash]
		return !held
	}
	if len(prompt) == 0 || missing(0) {
		return 0
	}
	return prompt[sort.Search(len(prompt), missing)-1].Tokens
}

// Add notes that the prompt has been sent to the replica.
func (x *Index) Add(prompt []Block) {
	after, tokens := int32(0), 0
	for _, block := range prompt {
		at, held := x.places[block.Hash]
		if held {
			x.unlink(at)
		} else {
			at = x.allocate(block.Hash, block.Tokens-tokens)
		}
		x.linkAfter(after, at)
		after, tokens = at, block.Tokens
	}
	for x.held > x.capacity {
		x.remove(x.entries[0].prev)
	}
}

func (x *Index) allocate(hash uint64, tokens int) int32 {
	at := x.free
	if at != 0 {
		x.free = x.entries[at].next
	} else {
		at = int32(len(x.entries))
		x.entries = append(x.entries, entry{})
	}
	tokens = max(tokens, tokensPerEntry)
	x.entries[at] = entry{hash: hash, tokens: int32(tokens)}
	x.places[hash] = at
	x.held += tokens
	return at
}

func (x *Index) remove(at int32) {
	x.unlink(at)
	e := &x.entries[at]
	delete(x.places, e.hash)
	x.held -= int(e.tokens)
	e.next, x.free = x.free, at
}

func (x *Index) unlink(at int32) {
	e := x.entries[at]
	x.entries[e.prev].next, x.entries[e.next].prev = e.next, e.prev
}

func (x *Index) linkAfter(prev, at int32) {
	next := x.entries[prev].next
	x.entries[at].prev, x.entries[at].next = prev, next
	x.entries[prev].next, x.entries[next].prev = at, at
}
