package cache

import (
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// tellingTokens is the least that two prompts must share for that to be more than chance.
const tellingTokens = 24

// origin describes the head of a prompt: all that comes before its conversation.
type origin struct {
	model, settings uint32
	system, family  uint32
	tools           uint32
	toolNames       uint32 // in their order
	toolForms       uint32 // without the order of tools or of keys
	// open marks the end of a prompt that no later one has yet gone on from.
	open bool
}

type systemFinding struct {
	known   bool   // it has been sent just so, or there is none
	telling bool   // it is known, and long enough to tell an application by
	origin  origin // that it was last part of
	similar bool   // to one that is known
	blame   blame
	// stranded is the tokens that it shares with that one after they part.
	stranded int
}

type toolsFinding struct {
	known bool  // they have been sent just so, or there are none
	cause Cause // how they differ from a list that is known, if one is like them
}

func hashItems(items []item) (hash uint64) {
	for _, it := range items {
		hash = mix(hash, it.hash)
	}
	return hash
}

func short(hash uint64) uint32 { return uint32(hash >> 32) }

// describeHead looks up the system text and the tools. Only new ones are read,
// and that is done without the lock.
func (c *comparison) describeHead() {
	f := c.f
	system, tools := hashItems(f.items[:f.systemEnd]), hashItems(f.items[f.systemEnd:f.toolsEnd])
	c.own = origin{model: short(f.model), settings: short(f.settings), system: short(system), tools: short(tools)}
	systemKey, toolsKey := c.key(keySystem, system), c.key(keyTools, tools)

	c.mu.Lock()
	c.result.team = c.numberLocked(c.Team)
	lastSystem, systemKnown := c.origins.peek(systemKey)
	lastTools, toolsKnown := c.origins.peek(toolsKey)
	c.mu.Unlock()

	c.system = systemFinding{known: systemKnown || f.systemEnd == 0, origin: lastSystem}
	c.system.telling = systemKnown && f.tokensBefore(f.systemEnd) >= tellingTokens
	c.tools.known = toolsKnown || f.toolsEnd == f.systemEnd
	c.own.family, c.own.toolNames, c.own.toolForms = lastSystem.family, lastTools.toolNames, lastTools.toolForms
	if !c.system.known {
		c.compareSystem()
	}
	if !c.tools.known {
		c.compareTools()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.origins.swap(systemKey, c.visitor(), c.own)
	c.origins.swap(toolsKey, c.visitor(), c.own)
}

// compareSystem sets a new system text beside the team's closest one.
func (c *comparison) compareSystem() {
	c.system.blame = blame{cause: SystemChanged}
	text := readSystemText(c.Request.Prompt.System())
	if len(text.hashes) == 0 {
		return
	}
	joined := &family{space: c.space, latest: text}
	if closest := c.families.closest(c.Team, c.space, &text); closest != nil {
		diff := compareSystems(&closest.latest, &text)
		c.system.similar, c.system.blame = diff.similar, c.blameLines(diff)
		c.system.stranded = c.f.tokensBefore(c.f.systemEnd) * diff.stranded / len(text.escaped)
		if diff.kin {
			joined.id, joined.change = closest.id, c.system.blame
		}
	}
	c.families.put(c.Team, joined)
	c.own.family = joined.id
}

// blameLines tells the learner of each line that has changed, and blames the first that is volatile.
func (c *comparison) blameLines(diff systemDiff) blame {
	const valuesOfAVariable = 3 // two are what one edit gives
	verdict := blame{cause: SystemChanged}
	if diff.buried {
		verdict.cause = Volatile
	}
	for _, change := range diff.changes {
		id, values := c.learner.note(c.Team, change, diff.anchor, c.learns(change.now), c.Time)
		if verdict.line == "" && (change.plainlyVolatile() || values >= valuesOfAVariable) {
			verdict = blame{Volatile, id}
		}
	}
	// A new rule changes the text once more, by taking its line out.
	for _, line := range diff.gone {
		if verdict.cause == Volatile || c.Plan == nil {
			break
		}
		if i := slices.IndexFunc(c.Plan.Learned, func(rule VolatileLine) bool { return rule.Pattern.matches(line) }); i >= 0 {
			verdict = blame{Volatile, c.Plan.Learned[i].ID}
		} else if firstMatch(c.Plan.Rules, []byte(line)) != nil {
			verdict.cause = Volatile
		}
	}
	return verdict
}

// compareTools finds how a new list of tools differs from the team's closest one.
func (c *comparison) compareTools() {
	f, tools := c.f, c.Request.Prompt.Tools
	items := f.items[f.systemEnd:f.toolsEnd]
	names, forms := describeTools(tools)
	var set uint64
	for _, it := range items {
		set += mix(it.hash, 0)
	}
	c.own.toolNames, c.own.toolForms = short(names), short(forms)

	c.mu.Lock()
	defer c.mu.Unlock()
	known := func(kind, hash uint64) bool {
		_, found := c.sightings.visit(c.key(kind, hash), c.visitor())
		return found
	}
	sameSet, sameOrder, sameForms := known(keyToolSet, set), known(keyToolSchemas, mix(forms, names)), known(keyToolForms, forms)
	familiar := 0
	for _, it := range items {
		if known(keyItem, it.hash) {
			familiar++
		}
	}
	switch {
	case sameSet || sameForms && !sameOrder:
		c.tools.cause = ToolOrder
	case sameOrder:
		c.tools.cause = SchemaOrder
	case 2*familiar >= len(items):
		c.tools.cause = ToolsChanged
	}
}

// describeTools hashes the names in their order, and the tools without any order.
func describeTools(tools []wire.Tool) (names, forms uint64) {
	for i := range tools {
		names, forms = mix(names, hashOf(tools[i].Name.In(tools[i].Text))), forms+mix(formOf(&tools[i]), 0)
	}
	return names, forms
}

// toolDifference names how two lists that are not equal differ.
func toolDifference(a, b origin) Cause {
	switch {
	case a.toolForms != b.toolForms:
		return ToolsChanged
	case a.toolNames != b.toolNames:
		return ToolOrder
	}
	return SchemaOrder
}

// formOf hashes a tool without the order of any keys.
func formOf(tool *wire.Tool) uint64 {
	if tool.Name.Len() == 0 {
		return hashOf(tool.Text)
	}
	hash := mix(hashOf(tool.Name.In(tool.Text)), hashOf(tool.Description.In(tool.Text)))
	if tool.Schema.Len() == 0 {
		return hash
	}
	s := jsonscan.New(tool.Schema.In(tool.Text))
	return mix(hash, unorderedHash(&s))
}

// unorderedHash leaves out the order of lists too, since a client that shuffles
// properties shuffles required with them.
func unorderedHash(s *jsonscan.Scanner) (sum uint64) {
	switch s.Kind() {
	case jsonscan.Object:
		for members := s.Object(); members.Next(); {
			sum += mix(mix(hashOf(members.Key), unorderedHash(s)), 1)
		}
	case jsonscan.Array:
		for items := s.Array(); items.Next(); {
			sum += mix(unorderedHash(s), 2)
		}
	default:
		sum = hashOf(s.Value())
	}
	return sum
}
