package diagnose

import (
	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/internal/hashing"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// significantTokens is the least that two prompts must share for that to be more than chance.
const significantTokens = 24

// preamble describes all that comes before a prompt's conversation, by short hashes.
type preamble struct {
	model, settings uint32
	system, family  uint32
	tools           uint32
	toolNames       uint32 // the tools' names, in their order
	toolForms       uint32 // the tools, without their order or that of their keys
	// open is set on the last turn of a prompt that no later prompt has continued yet.
	open bool
}

type systemFinding struct {
	known       bool     // it has been sent before, unchanged, or there is none
	significant bool     // it is known, and long enough to identify an application
	preamble    preamble // the preamble that it was last part of
	similar     bool     // it is much like a text that is known
	blame       blame
	// stranded is the tokens that it shares with that one after the first difference.
	stranded int
}

type toolsFinding struct {
	known bool  // they have been sent before, unchanged, or there are none
	cause Cause // how they differ from a list that is known, if one is like them
	// familiarLead is how many of the first tools of a new list have each been sent before.
	familiarLead int
}

func shortHash(hash uint64) uint32 { return uint32(hash >> 32) }

// describePreamble looks up the system text and the tools. Only new ones are read,
// and that is done without the lock.
func (c *comparison) describePreamble() {
	f := c.f
	system, tools := cache.HashItems(f.Items[:f.SystemEnd]), cache.HashItems(f.Items[f.SystemEnd:f.ToolsEnd])
	c.own = preamble{model: shortHash(f.Model), settings: shortHash(f.Settings), system: shortHash(system), tools: shortHash(tools)}
	systemKey, toolsKey := c.key(keySystem, system), c.key(keyTools, tools)

	c.mu.Lock()
	c.result.team = c.numberLocked(c.Team)
	lastSystem, systemKnown := c.preambles.peek(systemKey)
	lastTools, toolsKnown := c.preambles.peek(toolsKey)
	c.mu.Unlock()

	c.system = systemFinding{known: systemKnown || f.SystemEnd == 0, preamble: lastSystem}
	c.system.significant = systemKnown && f.TokensBefore(f.SystemEnd) >= significantTokens
	c.tools.known = toolsKnown || f.ToolsEnd == f.SystemEnd
	c.own.family, c.own.toolNames, c.own.toolForms = lastSystem.family, lastTools.toolNames, lastTools.toolForms
	if !c.system.known {
		c.compareSystem()
	}
	if !c.tools.known {
		c.compareTools()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.preambles.swap(systemKey, c.access(), c.own)
	c.preambles.swap(toolsKey, c.access(), c.own)
}

// compareSystem has the learner compare a new system text with the team's closest one.
func (c *comparison) compareSystem() {
	like := c.learner.Observe(cache.SystemPrompt{Team: c.Team, Scope: c.scope, Messages: c.Request.Prompt.System(), Plan: c.Plan, Time: c.Time})
	c.own.family, c.system.similar, c.system.blame = like.Family, like.Similar, blameFor(like.Change)
	c.system.stranded = c.f.TokensBefore(c.f.SystemEnd) * like.Stranded / max(like.Length, 1)
}

func blameFor(change cache.SystemChange) blame {
	if change.Volatile {
		return blame{cause: Volatile, line: change.Line}
	}
	return blame{cause: SystemChanged}
}

// compareTools finds how a new list of tools differs from the team's closest one.
func (c *comparison) compareTools() {
	f, tools := c.f, c.Request.Prompt.Tools
	items := f.Items[f.SystemEnd:f.ToolsEnd]
	names, forms := describeTools(tools)
	var set uint64
	for _, it := range items {
		set += hashing.Mix(it.Hash, 0)
	}
	c.own.toolNames, c.own.toolForms = shortHash(names), shortHash(forms)

	c.mu.Lock()
	defer c.mu.Unlock()
	known := func(kind, hash uint64) bool {
		_, found := c.sightings.touch(c.key(kind, hash), c.access())
		return found
	}
	sameSet, sameOrder, sameForms := known(keyToolSet, set), known(keyToolSchemas, hashing.Mix(forms, names)), known(keyToolForms, forms)
	familiar := 0
	for i, it := range items {
		if known(keyItem, it.Hash) {
			familiar++
		}
		if familiar == i+1 {
			c.tools.familiarLead = familiar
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
		names, forms = hashing.Mix(names, hashing.Of(tools[i].Name.In(tools[i].Text))), forms+hashing.Mix(formOf(&tools[i]), 0)
	}
	return names, forms
}

// toolDifference names how two lists that are not equal differ.
func toolDifference(a, b preamble) Cause {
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
		return hashing.Of(tool.Text)
	}
	hash := hashing.Mix(hashing.Of(tool.Name.In(tool.Text)), hashing.Of(tool.Description.In(tool.Text)))
	if tool.Schema.Len() == 0 {
		return hash
	}
	s := jsonscan.New(tool.Schema.In(tool.Text))
	return hashing.Mix(hash, unorderedHash(&s))
}

// unorderedHash leaves out the order of lists too, since a client that shuffles
// properties shuffles required with them.
func unorderedHash(s *jsonscan.Scanner) (sum uint64) {
	switch s.Kind() {
	case jsonscan.Object:
		for members := s.Object(); members.Next(); {
			sum += hashing.Mix(hashing.Mix(hashing.Of(members.Key), unorderedHash(s)), 1)
		}
	case jsonscan.Array:
		for items := s.Array(); items.Next(); {
			sum += hashing.Mix(unorderedHash(s), 2)
		}
	default:
		sum = hashing.Of(s.Value())
	}
	return sum
}
