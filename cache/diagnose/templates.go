package diagnose

import (
	"cmp"
	"slices"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// forecast works out how much of a prompt would have hit, had its learned templates been applied. It
// goes through the prompt in order, and stops at the first change that no template mends.
type forecast struct {
	*comparison
	turns turnsFinding

	// cause is that of the first template that would have helped.
	cause Cause
	// shares has all those templates, each with the estimated tokens that it adds to those before it.
	shares []Share
	// credited is where the shares begin that are to have what is reached from the position since.
	credited, since int
	// reach is the estimated tokens that would have hit.
	reach int
	// late is set if a value would go to the end of the conversation, and so spare the history.
	late bool
}

// blameTemplates blames the miss on a template that the prompt has, if applying it would have prevented that.
func (c *comparison) blameTemplates(turns turnsFinding) {
	o := &c.result
	if c.Plan == nil || len(c.Plan.Matched) == 0 || o.blame.cause == ModelSwitched {
		return
	}
	fc := forecast{comparison: c, turns: turns}
	if fc.passSystem() && fc.passTools() {
		fc.passTurns()
	}
	switch {
	case fc.cause != "" && fc.reach > o.anywhere.estimate:
		fc.credit()
		o.blame, o.potential = blame{cause: fc.cause, line: lineOf(fc.shares), template: true}, fc.reach
	case fc.onlyMovedValuesDiffer():
		o.blame, o.potential = blame{}, 0
	}
}

// find returns the prompt's first template from a source that is, or is not, applied.
func (fc *forecast) find(source learned.Source, applied bool) *cache.Matched {
	for i := range fc.Plan.Matched {
		if m := &fc.Plan.Matched[i]; m.Source == source && m.Applied == applied {
			return m
		}
	}
	return nil
}

// name says that a template is needed to get any further.
func (fc *forecast) name(m *cache.Matched, cause Cause) {
	fc.credit()
	fc.cause, fc.credited = cmp.Or(fc.cause, cause), min(len(fc.shares), mostShares-1)
	fc.nameToo(m)
}

// nameToo says that a template is needed for the same stretch as the last that was named.
func (fc *forecast) nameToo(m *cache.Matched) {
	if len(fc.shares) < mostShares {
		fc.shares = append(fc.shares, Share{Template: m.ID})
	}
}

// credit shares what has been reached among the last templates to be named, leaving out what hit without them.
func (fc *forecast) credit() {
	from := fc.since
	if !fc.Plan.Layout.ToolsFirst || fc.tools.known {
		from = max(from, fc.result.anywhere.estimate)
	}
	last := fc.shares[fc.credited:]
	for i := range last {
		last[i].Weight += max(fc.reach-from, 0) / len(last)
	}
	fc.since = fc.reach
}

// tokens returns the estimated tokens of a run of items.
func (fc *forecast) tokens(from, to int) int { return fc.f.TokensBefore(to) - fc.f.TokensBefore(from) }

// tokensIn returns the estimated tokens of so many bytes from a run of items.
func (fc *forecast) tokensIn(from, to, bytes int) int {
	all := 0
	for _, it := range fc.f.Items[from:to] {
		all += int(it.Bytes)
	}
	return fc.tokens(from, to) * min(bytes, all) / max(all, 1)
}

// values says where a template's values would go: whether any that lasts a conversation or
// a request would have to stay in the system text, and whether any would go to the conversation's end.
func (fc *forecast) values(m *cache.Matched) (stuck, late bool) {
	inPlace := fc.Plan.Layout.SystemInPlace && fc.Request.Dialect == wire.Chat
	for slot := range m.Slots {
		if !m.Moves(slot) {
			continue
		}
		stays := fc.Request.KeepsTurns() || m.Source != learned.UserMessage && m.KeepsRole(slot) && !inPlace
		if stays && m.ChangesPerRequest(slot) {
			return true, false
		}
		stuck, late = stuck || stays, late || m.ChangesPerRequest(slot)
	}
	return stuck, late
}

// passSystem counts the system text, and reports whether what follows it could hit too.
func (fc *forecast) passSystem() bool {
	f, toolsFirst := fc.f, fc.Plan.Layout.ToolsFirst
	sameAsLastTurn := fc.turns.matched == 0 || fc.turns.preamble.system == fc.own.system
	m := fc.find(learned.System, false)
	switch {
	case toolsFirst && !fc.tools.known && (fc.find(learned.Tool, false) == nil || fc.find(learned.ToolSet, false) != nil):
		return true // the tools come first and would still differ, so the system text is out of reach
	case m == nil || fc.system.known && sameAsLastTurn:
		fc.reach = f.TokensBefore(f.SystemEnd)
		return fc.system.known || toolsFirst && !fc.tools.known
	}
	cause := SystemChanged
	if fc.result.blame.cause == Volatile {
		cause = Volatile
	}
	fc.name(m, cause)
	fc.reach = fc.tokensIn(0, f.SystemEnd, m.Offset+m.Stranded)
	stuck, late := fc.values(m)
	fc.late = late
	return !stuck || toolsFirst || late && fc.turns.significant
}

// passTools counts the tools, and reports whether what follows them could hit too.
func (fc *forecast) passTools() bool {
	f, next := fc.f, fc.f.SystemEnd // next is the first tool that has not been counted
	sameAsLastTurn := !fc.turns.significant || fc.turns.preamble.tools == fc.own.tools
	set, m := fc.find(learned.ToolSet, false), fc.find(learned.Tool, false)
	switch {
	case fc.tools.known && sameAsLastTurn:
	case set != nil && !fc.tools.known:
		lead := fc.tokensIn(f.SystemEnd, f.ToolsEnd, set.Offset)
		fc.passLead(lead)
		fc.name(set, ToolsChanged)
		fc.nameDescriptions(nil)
		fc.reach += fc.tokensIn(f.SystemEnd, f.ToolsEnd, set.Offset+set.Stranded) - lead
		return false
	case m != nil:
		next += fc.tools.familiarLead
		fc.passLead(fc.tokens(f.SystemEnd, next))
		fc.name(m, ToolsChanged)
		late := fc.nameDescriptions(m)
		fc.late, sameAsLastTurn = fc.late || late, sameAsLastTurn || late
	case !fc.tools.known:
		return false
	}
	fc.reach += fc.tokens(next, f.ToolsEnd)
	return sameAsLastTurn
}

// passLead counts the tools before the first that differs. If they open the prompt, no template is to thank for them.
func (fc *forecast) passLead(tokens int) {
	fc.reach += tokens
	if fc.Plan.Layout.ToolsFirst {
		fc.since += tokens
	}
}

// nameDescriptions names the templates for tools' descriptions, of which one may have been named
// already. It reports whether any of their values would go to the conversation's end.
func (fc *forecast) nameDescriptions(named *cache.Matched) (anyLate bool) {
	for i := range fc.Plan.Matched {
		m := &fc.Plan.Matched[i]
		if m.Source != learned.Tool || m.Applied {
			continue
		}
		if m != named {
			fc.nameToo(m)
		}
		_, late := fc.values(m)
		anyLate = anyLate || late
	}
	return anyLate
}

// passTurns counts the history, and the fixed text in the first messages that are new.
func (fc *forecast) passTurns() {
	f := fc.f
	next := f.ToolsEnd + fc.turns.matched // the first message that is new
	switch {
	case fc.late:
		fc.reach += fc.tokens(f.ToolsEnd, fc.beforeQuestion(next))
	case fc.cause == "":
		fc.reach += fc.tokens(f.ToolsEnd, next)
	case fc.turns.significant:
		return // a value near the start has changed in mid-conversation
	}

	isSystem := func(it cache.Item) bool { return it.Role == wire.RoleSystem }
	if m, at := fc.find(learned.LateSystem, false), slices.IndexFunc(f.Items[f.ToolsEnd:], isSystem); m != nil && at >= fc.turns.matched {
		fc.name(m, SystemChanged)
		fc.reach += fc.tokensIn(f.ToolsEnd+at, f.ToolsEnd+at+1, m.Offset+m.Stranded)
	}
	i := slices.IndexFunc(fc.Plan.Matched, func(m cache.Matched) bool {
		return m.Source == learned.UserMessage && !m.Applied && int(m.Key) == fc.turns.matched
	})
	if i < 0 || next >= len(f.Items) || fc.Request.KeepsTurns() || fc.turns.matched == 0 && fc.valuesOpenConversation() {
		return
	}
	m, cause := &fc.Plan.Matched[i], Volatile
	if slices.ContainsFunc(f.Items[next:], func(it cache.Item) bool { return it.Role == wire.RoleAssistant }) {
		cause = HistoryRewritten
	}
	fc.name(m, cause)
	fc.reach += fc.tokensIn(next, next+1, m.Offset+m.Stranded)
	end := slices.IndexFunc(f.Items, func(it cache.Item) bool { return it.End >= fc.turns.rewrittenTo }) + 1
	if _, late := fc.values(m); late && end > next+1 {
		fc.reach += fc.tokens(next+1, fc.beforeQuestion(end))
	}
}

// valuesOpenConversation reports whether a conversation's own values would stand in the system
// role before its first message. That message's fixed text would then miss wherever it stood.
func (fc *forecast) valuesOpenConversation() bool {
	for _, m := range fc.Plan.Matched {
		isNew := m.Applied || slices.ContainsFunc(fc.shares, func(s Share) bool { return s.Template == m.ID })
		for slot := range m.Slots {
			if isNew && m.Source != learned.UserMessage && m.Moves(slot) && !m.ChangesPerRequest(slot) && m.KeepsRole(slot) {
				return true
			}
		}
	}
	return false
}

// beforeQuestion returns how many of the last turn's items would hit. Its moved values stood before its question.
func (fc *forecast) beforeQuestion(end int) int {
	if end > fc.f.ToolsEnd && fc.f.Items[end-1].Role == wire.RoleUser {
		return end - 1
	}
	return end
}

// onlyMovedValuesDiffer reports whether the system text is new only in the values that a template
// has put at its end, with nothing behind them that could have hit.
func (fc *forecast) onlyMovedValuesDiffer() bool {
	f, m := fc.f, fc.find(learned.System, true)
	toolsAreCached := f.ToolsEnd == f.SystemEnd || fc.Plan.Layout.ToolsFirst && fc.tools.known
	if m == nil || fc.system.known || fc.turns.significant || !toolsAreCached {
		return false
	}
	// The fingerprint finds a match only to within a block, and labels move with their values.
	fixed := fc.tokensIn(0, f.SystemEnd, m.FixedAfter(-1))
	return fc.result.anywhere.estimate >= fixed-fixed/8-shortPrompt
}
