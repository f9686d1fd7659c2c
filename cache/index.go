package cache

import "sort"

const (
	// tokensPerEntry bounds an Index's memory: it has at most one entry for this
	// many tokens of capacity, however short the prompts are.
	tokensPerEntry = 16
	// mostEntries bounds it whatever the capacity, to some 12 MiB.
	mostEntries = 1 << 18
)

// Sequence numbers events in their order. It wraps around, so compare two only with After.
type Sequence uint32

// After reports whether s is later than other.
func (s Sequence) After(other Sequence) bool { return int32(s-other) > 0 }

// Index remembers the blocks that one replica should hold, forgetting the least
// recently sent as the replica's own cache does. It is not safe for concurrent use.
//
// A prompt's later blocks are forgotten before its earlier ones, so whatever an
// Index holds of a prompt is a prefix.
type Index struct {
	capacity, held int // in tokens
	context        int // the most tokens in a prompt that the replica takes; 0 if that is not known
	byHash         entryMap
	// entries is a ring through entry 0, from the most recent to the least. It
	// has no pointers, so the garbage collector need not walk it.
	entries []entry
	free    int32 // the first unused entry; the others follow through next

	added    Sequence // the number of the latest prompt
	answered Sequence // the number of the latest prompt that the replica is known to have cached
	// While doubting is set, one miss has suggested that the replica has evicted
	// the blocks of prompt number doubted. See Correct.
	doubting bool
	doubted  Sequence
}

type entry struct {
	hash       uint64
	tokens     int32
	added      Sequence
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
	*x = Index{capacity: x.capacity, context: x.context, byHash: newEntryMap(), entries: make([]entry, 1), added: x.added, answered: x.answered}
}

// Resize sets the capacity, in tokens.
func (x *Index) Resize(capacity int) {
	x.capacity = capacity
	x.trim()
}

// SetContext sets the replica's context length, in tokens.
func (x *Index) SetContext(tokens int) { x.context = tokens }

// Size returns the tokens that the Index holds, and how many it can.
func (x *Index) Size() (held, capacity int) { return x.held, x.capacity }

// Match returns how many of the prompt's tokens the replica should hold.
func (x *Index) Match(prompt []Block) int {
	missing := func(i int) bool { return x.byHash.find(prompt[i].Hash) == 0 }
	if len(prompt) == 0 || missing(0) {
		return 0
	}
	return prompt[sort.Search(len(prompt), missing)-1].Tokens
}

// Insertion is what an Index expected of a prompt when it was added.
type Insertion struct {
	added  Sequence // the prompt's number
	blocks int      // how many of its blocks were held already
	tokens int      // the tokens in those blocks
	since  Sequence // the number of the prompt that last sent the last of those blocks
	firm   bool     // that prompt had been answered, so the replica really had cached them
}

// Add notes that the prompt has been sent to the replica. One that is plainly too long is left
// out: the replica will refuse it, and so evicts nothing for it.
func (x *Index) Add(prompt []Block) Insertion {
	x.added++
	insertion := Insertion{added: x.added}
	if x.context > 0 && len(prompt) > 0 && prompt[len(prompt)-1].Tokens > 2*x.context {
		return insertion
	}
	after, tokens := int32(0), 0
	for _, block := range prompt {
		x.byHash.warm(block.Hash)
	}
	for i, block := range prompt {
		at := x.byHash.find(block.Hash)
		if at != 0 {
			if x.entries[at].added == x.added {
				continue // two of the prompt's hashes collide, and an entry can't follow itself
			}
			x.unlink(at)
			insertion.blocks, insertion.tokens, insertion.since = i+1, block.Tokens, x.entries[at].added
		} else {
			at = x.allocate(block.Hash, block.Tokens-tokens)
		}
		x.entries[at].added = x.added
		x.linkAfter(after, at)
		after, tokens = at, block.Tokens
	}
	x.trim()
	insertion.firm = !insertion.since.After(x.answered)
	return insertion
}

// Retract forgets what a prompt added, when the replica never got to it.
func (x *Index) Retract(prompt []Block, insertion Insertion) {
	for _, block := range prompt[min(insertion.blocks, len(prompt)):] {
		if at := x.byHash.find(block.Hash); at != 0 && x.entries[at].added == insertion.added {
			x.remove(at)
		}
	}
}

// Correct takes in how many of a prompt's tokens the replica really held, scaled to
// the Fingerprint's estimate, and whether the miss was diagnosed as an eviction.
//
// A replica that has evicted a block has evicted all older ones, so the Index forgets
// those too. One miss is not enough, since a chat template can cause one by itself.
// It takes two, with no hit on equally old blocks between them.
func (x *Index) Correct(insertion Insertion, cached int, evicted bool) {
	if insertion.added.After(x.answered) {
		x.answered = insertion.added
	}
	const significant = 256 // tokens; less is within the error of an estimate
	switch {
	case !insertion.firm || insertion.tokens < significant:
	case !evicted || cached >= insertion.tokens*9/10:
		x.doubting = x.doubting && insertion.since.After(x.doubted)
	case !x.doubting:
		x.doubting, x.doubted = true, insertion.since
	default:
		lost := insertion.since
		if lost.After(x.doubted) {
			lost, x.doubted = x.doubted, lost
		}
		for oldest := x.entries[0].prev; oldest != 0 && !x.entries[oldest].added.After(lost); oldest = x.entries[0].prev {
			x.remove(oldest)
		}
	}
}

// Latest returns up to so many blocks for another Index's Backfill, the most
// recently sent first. Their Tokens are a running total.
func (x *Index) Latest(most int) []Block {
	blocks, tokens := make([]Block, 0, min(most, x.byHash.len)), 0
	for at := x.entries[0].next; at != 0 && len(blocks) < most; at = x.entries[at].next {
		tokens += int(x.entries[at].tokens)
		blocks = append(blocks, Block{x.entries[at].hash, tokens})
	}
	return blocks
}

// Backfill adds the blocks from another Index's Latest, as older than all that x has.
func (x *Index) Backfill(latest []Block) {
	oldest, tokens := x.entries[x.entries[0].prev].added, 0
	for _, block := range latest {
		if x.byHash.find(block.Hash) == 0 {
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
		x.byHash.warm(x.entries[at].hash)
		over -= int(x.entries[at].tokens)
	}
	for x.held > x.capacity || x.byHash.len > mostEntries {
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
	x.byHash.put(hash, at)
	x.held += tokens
	return at
}

func (x *Index) remove(at int32) {
	x.unlink(at)
	e := &x.entries[at]
	x.byHash.remove(e.hash)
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
