package cache

import (
	"hash/maphash"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// The tables take 8 and 6 MiB when full.
const (
	mostSightings = 1 << 18
	mostOrigins   = 1 << 17
)

// Diagnoser remembers each team's recent prompts, to say why a later one missed
// the cache. It keeps hashes, and the latest text of each system prompt. It is
// safe for concurrent use.
//
// Each key that it stores has the team mixed in, so no prompt is ever compared
// with another team's.
type Diagnoser struct {
	learner *Learner
	seed    maphash.Seed
	clock   atomic.Uint32

	families families

	mu        sync.Mutex
	teams     map[string]teamNumber
	sightings table[sighting] // of exact prefixes, and of single messages and tools
	origins   table[origin]   // of conversations, system texts and tool lists
}

// NewDiagnoser returns a Diagnoser that tells the learner of the lines that it sees change.
func NewDiagnoser(learner *Learner) *Diagnoser {
	return &Diagnoser{
		learner: learner, seed: maphash.MakeSeed(), teams: map[string]teamNumber{},
		sightings: newTable[sighting](mostSightings), origins: newTable[origin](mostOrigins),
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

// Moment orders observations. It wraps around.
type Moment uint32

// Now returns the moment of the latest observation.
func (d *Diagnoser) Now() Moment { return Moment(d.clock.Load()) }

func (m Moment) after(other Moment) bool { return int32(m-other) > 0 }

// sighting is where a prefix has been sent.
type sighting struct {
	// first is the replica that it went to first. Each other one has an entry of its own, which most prefixes never need.
	first    uint32
	spread   Moment // when it last reached a new one
	reported int32  // its length by the engine's count, if it was a whole prompt
	hit      int32  // the most tokens that have hit in a prompt that shared just this
}

// Sent is a prompt that a replica has begun to answer.
type Sent struct {
	Request     *wire.Request // as standardised
	Fingerprint *Fingerprint
	Team        string
	Replica     uint   // a number that tells it from the others in its pool
	At          Moment // when it was dispatched
	Time        time.Time
	// Plan is how it was standardised, or nil if it was left alone.
	Plan *Plan
}

// Observation is what a prompt had in common with the team's earlier ones. Its
// places are in estimated tokens.
type Observation struct {
	tokens   int
	here     position // how much had been sent to the same replica
	anywhere position // and to any
	reach    int      // how much would have been, but for the blame
	blame    blame
	familiar bool // its system text and tools had been sent just so
	hidden   bool // the backend keeps its start

	team   teamNumber
	key    uint64 // of the whole prompt's sighting
	length int    // of the prompt, less what the gateway appended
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
		Diagnoser: d, Sent: sent, f: f, now: Moment(d.clock.Add(1)),
		space: mix(maphash.String(d.seed, sent.Team), f.salt),
	}
	c.result = Observation{tokens: f.Tokens(), hidden: sent.Request.Continues()}
	c.describeHead()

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
	f      *Fingerprint
	now    Moment
	space  uint64 // the team's, and its client's salt's
	own    origin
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
	keyHead
	keySystem
	keyTools
	keyToolSet
	keyToolSchemas
	keyToolForms
)

func (c *comparison) key(kind, hash uint64) uint64 { return mix(mix(mix(c.space, kind), hash), 0) }

func (c *comparison) visitor() visitor { return visitor{c.result.team, c.now} }

// matchPrefix finds the longest prefix that has been sent before, to this
// replica and to any, and notes the rest. What was first sent while this prompt
// was on its way does not count.
func (c *comparison) matchPrefix() {
	o := &c.result
	for _, block := range c.f.Blocks[max(c.f.ownBlocks-recentTurns, 0):c.f.ownBlocks] {
		c.sightings.warm(c.key(keyPrefix, block.Hash))
	}
	for _, block := range slices.Backward(c.f.Blocks[:c.f.ownBlocks]) {
		key := c.key(keyPrefix, block.Hash)
		if o.key == 0 {
			o.key, o.length = key, block.Tokens
		}
		seen, found := c.sightings.visit(key, c.visitor())
		if !found {
			seen.first, seen.spread = uint32(c.Replica), c.now
			continue
		}
		inTime, here := !seen.spread.after(c.At), seen.first == uint32(c.Replica)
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
	o.familiar = o.anywhere.estimate >= c.f.tokensBefore(c.f.toolsEnd)
}

// noteOnReplica notes that a prefix has gone to this replica as well as to its first, and reports whether it had before.
func (c *comparison) noteOnReplica(block Block) (before bool) {
	if _, before = c.sightings.visit(c.key(keyPrefixOnReplica, mix(block.Hash, uint64(c.Replica))), c.visitor()); !before {
		seen, _ := c.sightings.visit(c.key(keyPrefix, block.Hash), c.visitor())
		seen.spread = c.now
	}
	return before
}

// rememberCounts keeps the engine's counts, which show even a small eviction on the next turn.
func (d *Diagnoser) rememberCounts(o *Observation, outcome Outcome) {
	d.mu.Lock()
	defer d.mu.Unlock()
	by := visitor{o.team, d.Now()}
	seen, _ := d.sightings.visit(o.key, by)
	seen.reported = int32(outcome.Prompt * o.length / max(o.tokens, 1))
	if o.here.key != 0 && outcome.Cached > o.here.hit {
		seen, _ = d.sightings.visit(o.here.key, by)
		seen.hit = int32(outcome.Cached)
	}
}

// findCause blames the first part of the prompt that differs from its closest forerunner.
func (c *comparison) findCause() {
	f, o := c.f, &c.result
	turns := c.matchTurns()
	head, headKnown := c.origins.swap(c.key(keyHead, mix(uint64(c.own.system), uint64(c.own.tools))), c.visitor(), c.own)
	o.reach = f.tokensBefore(f.toolsEnd + turns.matched)
	sameOpening := turns.matched > 0

	switch {
	case !c.system.known:
		if c.system.similar || turns.telling || sameOpening && c.tools.known && c.own.tools != 0 {
			o.blame = c.system.blame
		}
		// With nothing familiar after it, only its own familiar lines could have hit.
		if sameTools := c.own.tools != 0 && (c.tools.known || c.tools.cause != ""); !sameOpening && !sameTools {
			o.reach = f.tokensBefore(f.systemEnd)
			if o.blame.cause == SystemChanged {
				o.reach = min(o.reach, o.anywhere.estimate+c.system.stranded)
			}
		}
	case !c.tools.known:
		if o.blame.cause = c.tools.cause; c.tools.cause == "" && (turns.telling || c.system.telling) {
			o.blame.cause = ToolsChanged
		}
	case turns.telling && o.anywhere.estimate < o.reach:
		o.blame = c.firstDifference(turns.origin)
	case headKnown && !o.familiar:
		o.blame = c.firstDifference(head)
	case !headKnown && c.system.telling:
		o.blame = c.firstDifference(c.system.origin)
	}
	if o.blame.cause == "" {
		o.reach = 0
		if o.familiar && turns.rewrittenTo > 0 {
			o.blame.cause, o.reach = HistoryRewritten, turns.rewrittenTo
		}
	}
}

// firstDifference blames the first way in which the prompt's head is not that of an earlier one.
func (c *comparison) firstDifference(earlier origin) blame {
	own := c.own
	switch {
	case earlier.model != own.model:
		return blame{cause: ModelSwitched}
	case earlier.settings != own.settings:
		return blame{cause: SystemChanged}
	case earlier.system != own.system:
		if f, ok := c.families.Get(c.Team, own.family); ok && earlier.family == own.family && f.change.cause != "" {
			return f.change
		}
		return blame{cause: SystemChanged}
	case earlier.tools == own.tools:
		return blame{}
	}
	return blame{cause: toolDifference(earlier, own)}
}

// learns reports whether a line of the prompt may become a rule.
func (c *comparison) learns(line string) bool {
	return c.Plan != nil && c.Plan.Mode == config.StandardizeAuto && firstMatch(c.Plan.Rules, []byte(line)) == nil
}
