// Package diagnose says why a prompt missed an engine's prefix cache.
//
// A [Diagnoser] works in two steps. Observe compares a prompt with the team's earlier
// ones, and finds how much of it had been sent before, to which replica, and which
// part differs first: the model, the system text, the tools or the history. Diagnose
// then sets that against the cached tokens that the engine reported, and names the
// [Cause] that lost the most. [Compare] does the same offline, for two given prompts.
//
// Positions in a prompt are estimates, so a small gap is not called a miss. Memory
// is fixed, only hashes are kept, and no prompt is compared with another team's.
package diagnose

import (
	"hash/maphash"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/internal/hashing"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// The tables take 8 and 6 MiB when full.
const (
	mostSightings = 1 << 18
	mostPreambles = 1 << 17
)

// Diagnoser remembers each team's recent prompts, to say why a later one missed
// the cache. It is safe for concurrent use.
//
// Each key that it stores has the team mixed in, so no prompt is ever compared
// with another team's.
type Diagnoser struct {
	learner *cache.Learner
	seed    maphash.Seed
	latest  atomic.Uint32

	mu        sync.Mutex
	teams     map[string]teamNumber
	sightings table[sighting] // by exact prefix, and by single message or tool
	preambles table[preamble] // the preamble last seen with each conversation, system text and tool list
}

// New returns a Diagnoser that has the learner observe each system text that is new to it.
func New(learner *cache.Learner) *Diagnoser {
	return &Diagnoser{
		learner: learner, seed: maphash.MakeSeed(), teams: map[string]teamNumber{},
		sightings: newTable[sighting](mostSightings), preambles: newTable[preamble](mostPreambles),
	}
}

// numberLocked returns the number by which the tables know a team.
func (d *Diagnoser) numberLocked(team string) teamNumber {
	number, known := d.teams[team]
	if !known {
		number = teamNumber(len(d.teams)%math.MaxUint16 + 1)
		d.teams[team] = number
	}
	return number
}

// Now returns the number of the latest observation.
func (d *Diagnoser) Now() cache.Sequence { return cache.Sequence(d.latest.Load()) }

// sighting records where a prefix has been sent.
type sighting struct {
	// first is the replica that it went to first. Each other one has an entry of its own, which most prefixes never need.
	first      uint32
	lastSpread cache.Sequence // when it last reached a new replica
	reported   int32          // its length by the engine's count, if it was a whole prompt
	hit        int32          // the most tokens that have hit in a prompt that shared just this
}

// Sent is a prompt that a replica has begun to answer.
type Sent struct {
	Request     *wire.Request // as standardised
	Fingerprint *cache.Fingerprint
	Team        string
	Replica     uint           // a number that tells it from the others in its pool
	At          cache.Sequence // the Diagnoser's Now when it was dispatched
	Time        time.Time
	// Plan is how it was standardised, or nil if it was left alone.
	Plan *cache.Plan
}

// Observation is what a prompt had in common with the team's earlier ones. Its
// positions are in estimated tokens.
type Observation struct {
	tokens    int
	here      position // how much had been sent to the same replica
	anywhere  position // how much had been sent to any replica
	potential int      // how much would have been sent before, but for what is blamed
	blame     blame
	familiar  bool // its system text and tools had been sent before, unchanged
	continued bool // it continues a stored conversation, so its start can't be seen
	examined  bool // it was shown to the team's learned templates

	team   teamNumber
	key    uint64 // the key of the whole prompt's sighting
	length int    // the prompt's tokens, less what the gateway appended
}

// position is a place in a prompt.
type position struct {
	estimate      int
	reported, hit int // as in its sighting
	key           uint64
}

// Observe compares a prompt with the team's earlier ones, and remembers it.
func (d *Diagnoser) Observe(sent Sent) Observation {
	f := sent.Fingerprint
	c := comparison{
		Diagnoser: d, Sent: sent, f: f, now: cache.Sequence(d.latest.Add(1)),
		scope: hashing.Mix(maphash.String(d.seed, sent.Team), f.Salt),
	}
	c.result = Observation{tokens: f.Tokens(), continued: sent.Request.Continues(), examined: sent.Plan != nil && sent.Plan.Templates != nil}
	c.describePreamble()

	d.mu.Lock()
	defer d.mu.Unlock()
	c.matchPrefix()
	c.findCause()
	return c.result
}

// comparison is the work of one observation.
type comparison struct {
	*Diagnoser
	Sent
	f      *cache.Fingerprint
	now    cache.Sequence
	scope  uint64   // a hash of the team and of its client's salt, which is mixed into every key
	own    preamble // this prompt's
	result Observation

	system systemFinding
	tools  toolsFinding
}

// The kinds of key.
const (
	keyPrefix = iota
	keyPrefixOnReplica
	keyItem
	keyTurns
	keyPreamble
	keySystem
	keyTools
	keyToolSet
	keyToolSchemas
	keyToolForms
)

func (c *comparison) key(kind, hash uint64) uint64 {
	return hashing.Mix(hashing.Mix(hashing.Mix(c.scope, kind), hash), 0)
}

func (c *comparison) access() access { return access{c.result.team, c.now} }

// matchPrefix finds the longest prefix that has been sent before, to this
// replica and to any, and notes the rest. What was first sent while this prompt
// was on its way does not count.
func (c *comparison) matchPrefix() {
	o := &c.result
	for _, block := range c.f.Blocks[max(c.f.OwnBlocks-recentTurns, 0):c.f.OwnBlocks] {
		c.sightings.warm(c.key(keyPrefix, block.Hash))
	}
	for _, block := range slices.Backward(c.f.Blocks[:c.f.OwnBlocks]) {
		key := c.key(keyPrefix, block.Hash)
		if o.key == 0 {
			o.key, o.length = key, block.Tokens
		}
		seen, found := c.sightings.touch(key, c.access())
		if !found {
			seen.first, seen.lastSpread = uint32(c.Replica), c.now
			continue
		}
		inTime, here := !seen.lastSpread.After(c.At), seen.first == uint32(c.Replica)
		at := position{block.Tokens, int(seen.reported), int(seen.hit), key}
		if !here {
			here = c.noteOnReplica(block)
		}
		if inTime && o.anywhere.estimate == 0 {
			o.anywhere = at
		}
		if here && inTime {
			o.here = at
			break
		}
	}
	o.familiar = o.anywhere.estimate >= c.f.TokensBefore(c.f.ToolsEnd)
}

// noteOnReplica notes that a prefix has gone to this replica as well as to its first, and reports whether it had before.
func (c *comparison) noteOnReplica(block cache.Block) (before bool) {
	if _, before = c.sightings.touch(c.key(keyPrefixOnReplica, hashing.Mix(block.Hash, uint64(c.Replica))), c.access()); !before {
		seen, _ := c.sightings.touch(c.key(keyPrefix, block.Hash), c.access())
		seen.lastSpread = c.now
	}
	return before
}

// rememberCounts keeps the engine's counts, which show even a small eviction on the next turn.
func (d *Diagnoser) rememberCounts(o *Observation, report Report) {
	d.mu.Lock()
	defer d.mu.Unlock()
	by := access{o.team, d.Now()}
	seen, _ := d.sightings.touch(o.key, by)
	seen.reported = int32(report.Prompt * o.length / max(o.tokens, 1))
	if o.here.key != 0 && report.Cached > o.here.hit {
		seen, _ = d.sightings.touch(o.here.key, by)
		seen.hit = int32(report.Cached)
	}
}

// findCause blames the first part of the prompt that differs from the closest earlier prompt.
func (c *comparison) findCause() {
	f, o := c.f, &c.result
	turns := c.matchTurns()
	earlier, preambleKnown := c.preambles.swap(c.key(keyPreamble, hashing.Mix(uint64(c.own.system), uint64(c.own.tools))), c.access(), c.own)
	o.potential = f.TokensBefore(f.ToolsEnd + turns.matched)
	sameOpening := turns.matched > 0

	switch {
	case !c.system.known:
		if c.system.similar || turns.significant || sameOpening && c.tools.known && c.own.tools != 0 {
			o.blame = c.system.blame
		}
		// With nothing familiar after it, only its own familiar lines could have hit.
		if sameTools := c.own.tools != 0 && (c.tools.known || c.tools.cause != ""); !sameOpening && !sameTools {
			o.potential = f.TokensBefore(f.SystemEnd)
			if o.blame.cause == SystemChanged {
				o.potential = min(o.potential, o.anywhere.estimate+c.system.stranded)
			}
		}
	case !c.tools.known:
		o.blame.cause = c.tools.cause
		if c.tools.cause == "" && (turns.significant || c.system.significant) {
			o.blame.cause = ToolsChanged
		}
	case turns.significant && o.anywhere.estimate < o.potential:
		o.blame = c.firstDifference(turns.preamble)
	case preambleKnown && !o.familiar:
		o.blame = c.firstDifference(earlier)
	case !preambleKnown && c.system.significant:
		o.blame = c.firstDifference(c.system.preamble)
	}
	if o.blame.cause == "" {
		o.potential = 0
		if o.familiar && turns.rewrittenTo > 0 {
			o.blame.cause, o.potential = HistoryRewritten, turns.rewrittenTo
		}
	}
	if c.Plan != nil && c.Plan.Layout.ToolsFirst && !c.tools.known {
		// The fingerprint has the system text first, but here it stood behind the changed tools and missed too.
		system := f.TokensBefore(f.SystemEnd)
		o.here, o.anywhere = position{estimate: max(o.here.estimate-system, 0)}, position{estimate: max(o.anywhere.estimate-system, 0)}
	}
	c.blameTemplates(turns)
}

// firstDifference blames the first way in which the prompt's preamble is not that of an earlier one.
func (c *comparison) firstDifference(earlier preamble) blame {
	own := c.own
	switch {
	case earlier.model != own.model:
		return blame{cause: ModelSwitched}
	case earlier.settings != own.settings:
		return blame{cause: SystemChanged, line: ChatArguments}
	case earlier.system != own.system:
		if change := c.learner.LastChange(c.Team, own.family); earlier.family == own.family {
			return blameFor(change)
		}
		return blame{cause: SystemChanged}
	case earlier.tools == own.tools:
		return blame{}
	}
	return blame{cause: toolDifference(earlier, own)}
}
