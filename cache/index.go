package cache

import "sort"

const (
	// tokensPerEntry bounds an Index's memory: it has at most one entry for this
	// many tokens of capacity, however short the prompts are.
	tokensPerEntry = 16
	// mostEntries bounds it whatever the capacity, to some 12 MiB.
	mostEntries = 1 << 18
)

// Index remembers the blocks that one replica should hold, forgetting the least
// recently sent as the replica's own cache does. It is not safe for concurrent use.
//
// A prompt's later blocks are forgotten before its earlier ones, so whatever an
// Index holds of a prompt is a prefix.
type Index struct {
	capacity, held int // tokens
	context        int // the most tokens in a prompt that the replica takes; 0 if that is not known
	places         places
	// entries is a ring through entry 0, from the most recent to the least. It
	// has no pointers, so the garbage collector need not walk it.
	entries []entry
	free    int32 // a list through next

	// Each counts prompts. Added is the latest, and answered the latest that the
	// replica is known to have cached. Doubted was missed once, if doubting is set.
	added, answered, doubted Moment
	doubting                 bool
}

type entry struct {
	hash       uint64
	tokens     int32
	added      Moment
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
	*x = Index{capacity: x.capacity, context: x.context, places: newPlaces(), entries: make([]entry, 1), added: x.added, answered: x.answered}
}

// Resize sets the capacity, in tokens.
func (x *Index) Resize(capacity int) {
	x.capacity = capacity
	x.trim()
}

// SetContext says how many tokens the longest prompt that the replica takes has.
func (x *Index) SetContext(tokens int) { x.context = tokens }

// Size returns the tokens that the Index holds, and how many it can.
func (x *Index) Size() (held, capacity int) { return x.held, x.capacity }

// Match returns how many of the prompt's tokens the replica should hold.
func (x *Index) Match(prompt []Block) int {
	missing := func(i int) bool { return x.places.find(prompt[i].Hash) == 0 }
	if len(prompt) == 0 || missing(0) {
		return 0
	}
	return prompt[sort.Search(len(prompt), missing)-1].Tokens
}

// Receipt is what an Index expected of a prompt when it was added.
type Receipt struct {
	added  Moment
	blocks int    // that were held already
	tokens int    // in those
	since  Moment // when the last of those was last sent
	firm   bool   // and it had been answered by now
}

// Add notes that the prompt has been sent to the replica. One that is plainly too long is left
// out: the replica will refuse it, and so will keep all that making room for it would forget.
func (x *Index) Add(prompt []Block) Receipt {
	x.added++
	receipt := Receipt{added: x.added}
	if x.context > 0 && len(prompt) > 0 && prompt[len(prompt)-1].Tokens > 2*x.context {
		return receipt
	}
	after, tokens := int32(0), 0
	for _, block := range prompt {
		x.places.warm(block.Hash)
	}
	for i, block := range prompt {
		at := x.places.find(block.Hash)
		if at != 0 {
			if x.entries[at].added == x.added {
				continue // two of the prompt's hashes collide, and an entry can't follow itself
			}
			x.unlink(at)
			receipt.blocks, receipt.tokens, receipt.since = i+1, block.Tokens, x.entries[at].added
		} else {
			at = x.allocate(block.Hash, block.Tokens-tokens)
		}
		x.entries[at].added = x.added
		x.linkAfter(after, at)
		after, tokens = at, block.Tokens
	}
	x.trim()
	receipt.firm = !receipt.since.after(x.answered)
	return receipt
}

// Retract forgets what a prompt added, when the replica never got to it.
func (x *Index) Retract(prompt []Block, receipt Receipt) {
	for _, block := range prompt[min(receipt.blocks, len(prompt)):] {
		if at := x.places.find(block.Hash); at != 0 && x.entries[at].added == receipt.added {
			x.remove(at)
		}
	}
}

// Correct takes in how many of a prompt's tokens the replica did hold, on the
// scale of their estimate, and whether that was diagnosed as an eviction. A
// replica that has lost a block has lost all that are older, so they go too. That
// takes two such misses with no hit as old between them, since a chat template
// can make one by itself.
func (x *Index) Correct(receipt Receipt, cached int, evicted bool) {
	if receipt.added.after(x.answered) {
		x.answered = receipt.added
	}
	const telling = 256 // tokens; less is within the error of an estimate
	switch {
	case !receipt.firm || receipt.tokens < telling:
	case !evicted || cached >= receipt.tokens*9/10:
		x.doubting = x.doubting && receipt.since.after(x.doubted)
	case !x.doubting:
		x.doubting, x.doubted = true, receipt.since
	default:
		lost := receipt.since
		if lost.after(x.doubted) {
			lost, x.doubted = x.doubted, lost
		}
		for oldest := x.entries[0].prev; oldest != 0 && !x.entries[oldest].added.after(lost); oldest = x.entries[0].prev {
			x.remove(oldest)
		}
	}
}

// Latest returns up to so many blocks for another Index's Backfill, the most
// recently sent first. Their Tokens are a running total.
func (x *Index) Latest(most int) []Block {
	blocks, tokens := make([]Block, 0, min(most, x.places.len)), 0
	for at := x.entries[0].next; at != 0 && len(blocks) < most; at = x.entries[at].next {
		tokens += int(x.entries[at].tokens)
		blocks = append(blocks, Block{x.entries[at].hash, tokens})
	}
	return blocks
}

// Backfill takes in another Index's Latest, as older than all that it has.
func (x *Index) Backfill(latest []Block) {
	oldest, tokens := x.entries[x.entries[0].prev].added, 0
	for _, block := range latest {
		if x.places.find(block.Hash) == 0 {
			at := x.allocate(block.Hash, block.Tokens-tokens)
			x.entries[at].added = oldest
			x.linkAfter(x.entries[0].prev, at)
		}
		tokens = block.Tokens
	}
	x.trim()
}

func (x *Index) trim() {
	for at, over := x.entries[0].prev, x.held-x.capacity; over > 0 && at != 0; at = x.entries[at].prev {
		x.places.warm(x.entries[at].hash)
		over -= int(x.entries[at].tokens)
	}
	for x.held > x.capacity || x.places.len > mostEntries {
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
	x.places.put(hash, at)
	x.held += tokens
	return at
}

func (x *Index) remove(at int32) {
	x.unlink(at)
	e := &x.entries[at]
	x.places.remove(e.hash)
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
