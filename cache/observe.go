package cache

import (
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/cache/induce"
	"github.com/sluice-gateway/sluice/cache/internal/overlap"
	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// SystemPrompt is a system text that a team has not sent lately.
type SystemPrompt struct {
	Team string
	// Scope divides the team's prompts further. Only those of one scope are compared.
	Scope    uint64
	Messages []wire.Message // as standardised
	Plan     *Plan          // how it was standardised, or nil if it was left alone
	Time     time.Time
}

// Resemblance is how a system text compares with the team's closest earlier one.
type Resemblance struct {
	// Family identifies the texts that are equal to it but for a few lines. It is 0 for an empty or very long text.
	Family  uint32
	Similar bool // the two have much in common
	Change  SystemChange
	// Stranded is how much of the text's Length, in bytes, is lines that both have but
	// that come after the first difference, and so could not hit.
	Stranded, Length int
}

// SystemChange says how two system texts differ.
type SystemChange struct {
	Volatile bool   // a value has changed, and not the wording
	Line     string // the id of the first VolatileLine that changed, if there is one to name
}

// Observe compares a new system text with the team's closest one, and notes the lines that differ.
func (l *Learner) Observe(p SystemPrompt) Resemblance {
	text := readSystemText(p.Messages)
	if len(text.hashes) == 0 {
		return Resemblance{}
	}
	like := Resemblance{Length: len(text.escaped)}
	joined := &family{scope: p.Scope, latest: text}
	if closest := l.families.closest(p.Team, p.Scope, &text); closest != nil {
		diff := compareSystems(&closest.latest, &text)
		like.Similar, like.Change, like.Stranded = diff.similar, l.noteChanges(&p, &diff), diff.stranded
		if diff.sameFamily {
			joined.id, joined.change = closest.id, like.Change
		}
	}
	l.families.put(p.Team, joined)
	like.Family = joined.id
	return like
}

// LastChange returns how the latest two members of a family differ. It is the zero value if that is not known.
func (l *Learner) LastChange(team string, family uint32) SystemChange {
	if f, known := l.families.Get(team, family); known {
		return f.change
	}
	return SystemChange{}
}

// noteChanges counts each line that has changed, and names the first that is volatile.
func (l *Learner) noteChanges(p *SystemPrompt, diff *systemDiff) SystemChange {
	result := SystemChange{Volatile: diff.inParagraph}
	for _, change := range diff.changes {
		id, values := l.note(p.Team, change, p.Time)
		if result.Line == "" && (change.plainlyVolatile() || values >= valuesOfAVariable) {
			result = SystemChange{Volatile: true, Line: id}
		}
	}
	// A new rule or template changes the text once more, by taking its line out.
	for _, line := range diff.removed {
		if result.Volatile || p.Plan == nil {
			break
		}
		if i := slices.IndexFunc(p.Plan.Learned, func(rule VolatileLine) bool { return rule.Pattern.matches(line) }); i >= 0 {
			result = SystemChange{Volatile: true, Line: p.Plan.Learned[i].ID}
		} else if firstMatch(p.Plan.Rules, []byte(line)) != nil || slices.ContainsFunc(p.Plan.Matched, rewroteSystem) {
			result.Volatile = true
		}
	}
	return result
}

func rewroteSystem(m Matched) bool { return m.Applied && m.Source == learned.System }

// SystemDifference is where one system text first differs from another.
type SystemDifference struct {
	Line          int    // counted from 1
	Offset        int    // the bytes before that line
	First, Second []byte // that line, as each text has it
	Volatile      bool   // a value has changed somewhere, and not only the wording
	// Patterns are those of the short lines whose values have changed.
	Patterns []Pattern
}

// DiffSystems compares the leading system messages of two prompts. It learns nothing.
func DiffSystems(first, second []wire.Message) (d SystemDifference) {
	was, now := readSystemText(first), readSystemText(second)
	shared := overlap.Prefix(was.escaped, now.escaped)
	for line, ending := range splitLines(now.escaped) {
		d.Line++
		if d.Offset+len(line)+len(ending) > shared || ending == nil {
			break
		}
		d.Offset += len(line) + len(ending)
	}
	lineOf := func(text []byte) []byte {
		end := induce.LineEnd(text[d.Offset:], 0).Start
		return unescape(text[d.Offset:][:end])
	}
	d.First, d.Second = lineOf(was.escaped), lineOf(now.escaped)
	diff := compareSystems(&was, &now)
	for _, change := range diff.changes {
		if change.plainlyVolatile() {
			d.Patterns = append(d.Patterns, change.pattern)
		}
	}
	d.Volatile = diff.inParagraph || len(d.Patterns) > 0
	return d
}
