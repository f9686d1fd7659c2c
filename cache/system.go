package cache

import (
	"bytes"
	"slices"
	"sync"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// mostSystemLines bounds the work on one request. A longer system text goes on unchanged.
const mostSystemLines = 20_000

// Moved lines stand between these, so that the model can tell them from the user's words.
var (
	openContext  = []byte(`<system_context>\n`)
	closeContext = []byte(`\n</system_context>`)
)

// billingLine opens a line that some coding agents put first in the system
// prompt, with a hash that changes on every request.
var billingLine = []byte(`x-anthropic-billing-header:`)

// systemEditor applies a plan to the lines of the leading system messages.
type systemEditor struct {
	plan    *Plan
	canMove bool
	parts   []systemPart
	lines   []systemLine
	steps   []string
}

type systemPart struct {
	wire.Part
	message  int
	from, to int // its lines
}

type systemLine struct {
	text, ending []byte // escaped
	fate         fate
	step         string // that changed it, if one did
	learned      int    // one more than the index of the learned pattern that it matches
}

type fate uint8

const (
	stays fate = iota
	goes
	moves
	movesAsSystem
)

var systemEditors = sync.Pool{New: func() any { return new(systemEditor) }}

func standardizeSystem(r *wire.Request, plan *Plan) (steps []string) {
	system := r.Prompt.System()
	if len(system) == 0 {
		return nil
	}
	if len(plan.Rules)+len(plan.Learned) == 0 && !plan.Whitespace {
		const furthest = 256 // the line comes after a part's other members at most
		if opening := system[0].Content; plan.Hosted || !bytes.Contains(opening[:min(len(opening), furthest)], billingLine) {
			return nil
		}
	}
	e := systemEditors.Get().(*systemEditor)
	defer e.release()
	e.plan, e.canMove = plan, r.CanAppend()
	if !e.read(system) {
		return nil
	}
	e.judge()
	if !e.write(r) {
		return nil
	}
	return e.steps
}

func (e *systemEditor) release() {
	clear(e.parts)
	clear(e.lines)
	*e = systemEditor{parts: e.parts[:0], lines: e.lines[:0]}
	systemEditors.Put(e)
}

func (e *systemEditor) read(system []wire.Message) bool {
	for i := range system {
		for part := range system[i].Parts() {
			from := len(e.lines)
			if part.Text.Len() > 0 {
				for text, ending := range splitLines(part.Escaped()) {
					if e.lines = append(e.lines, systemLine{text: text, ending: ending}); len(e.lines) > mostSystemLines {
						return false
					}
				}
			}
			if e.parts = append(e.parts, systemPart{part, i, from, len(e.lines)}); len(e.parts) > mostSystemLines {
				return false
			}
		}
	}
	return true
}

// judge decides the fate of each line.
func (e *systemEditor) judge() {
	matches := make([]int, len(e.plan.Learned)+1)
	for i := range e.lines {
		line := &e.lines[i]
		if trimmed := trimEnd(line.text); e.plan.Whitespace && len(trimmed) < len(line.text) {
			line.text, line.step = trimmed, string(config.Whitespace)
		}
		if !e.applyRules(line) && e.canMove && len(e.plan.Learned) > 0 && len(line.text) <= longestEscapedLine {
			line.learned = 1 + e.learnedFor(line.text)
			matches[line.learned]++
		}
	}
	atStart := !e.plan.Hosted
	for i := range e.lines {
		switch line := &e.lines[i]; {
		case atStart && bytes.HasPrefix(line.text, billingLine):
			line.fate, line.step = goes, stepBillingLine
		// Several alike are a list, and belong where they are unless an operator has said otherwise.
		case line.learned > 0 && (matches[line.learned] == 1 || e.plan.Learned[line.learned-1].By != ""):
			line.fate, line.step = moves, stepLearned
		case line.fate == stays && !isBlank(line.text):
			atStart = false
		}
	}
}

// learnedFor returns the index of the learned rule that a line comes under, or -1.
func (e *systemEditor) learnedFor(escaped []byte) int {
	text := unescape(escaped)
	return slices.IndexFunc(e.plan.Learned, func(rule VolatileLine) bool {
		return rule.Pattern.matchesBytes(text) && (len(rule.Anchors) == 0 ||
			slices.ContainsFunc(e.lines, func(line systemLine) bool { return slices.Contains(rule.Anchors, lineHash(line.text)) }))
	})
}

// applyRules reports whether one of the operator's rules matches the line.
func (e *systemEditor) applyRules(line *systemLine) bool {
	if len(e.plan.Rules) == 0 {
		return false
	}
	text := unescape(line.text)
	rule := firstMatch(e.plan.Rules, text)
	switch {
	case rule == nil:
		return false
	case rule.Action == config.Round:
		if rounded := roundTimes(string(text), rule.Step); rounded != string(text) {
			line.text, line.step = escape(rounded), string(rule.Action)
			return e.applyRules(line) // as a second pass would
		}
	case rule.Action == config.Drop:
		line.fate, line.step = goes, string(rule.Action)
	case e.canMove && !isBlank(line.text):
		line.fate, line.step = moves, string(rule.Action)
		if rule.AsSystem {
			line.fate = movesAsSystem
		}
	}
	return true
}

func firstMatch(rules []config.Rule, line []byte) *config.Rule {
	for i := range rules {
		if rules[i].Match.Match(line) {
			return &rules[i]
		}
	}
	return nil
}

// write edits the request, unless that would lose a cache breakpoint.
func (e *systemEditor) write(r *wire.Request) bool {
	contents := make([]struct {
		parts   [][]byte
		changed bool
	}, len(r.Prompt.System()))
	for _, part := range e.parts {
		content := &contents[part.message]
		text, blank := e.join(part)
		switch {
		case text == nil:
			content.parts = append(content.parts, part.JSON)
			continue
		case !blank:
			content.parts = append(content.parts, part.WithText(text))
		case part.Breakpoint:
			return false
		}
		content.changed = true
	}
	for i, content := range contents {
		if content.changed {
			r.SetParts(i, content.parts)
		}
	}
	if text, asSystem := e.gather(moves), e.gather(movesAsSystem); text != nil || asSystem != nil {
		if text != nil {
			text = slices.Concat(openContext, text, closeContext)
		}
		r.Append(text, asSystem)
	}
	return true
}

// join returns the part's new text, or nil if it has not changed.
func (e *systemEditor) join(part systemPart) (text []byte, blank bool) {
	lines, before := e.lines[part.from:part.to], part.Escaped()
	if e.plan.Whitespace {
		tidyBlankLines(lines)
	}
	if len(before) == 0 || !slices.ContainsFunc(lines, func(line systemLine) bool { return line.step != "" }) {
		return nil, false
	}
	text, blank = make([]byte, 0, len(before)), true
	var ending []byte
	for _, line := range lines {
		if line.fate == stays {
			text, ending = append(append(text, ending...), line.text...), line.ending
			blank = blank && isBlank(line.text)
		}
		if line.step == "" {
			continue
		}
		if !slices.Contains(e.steps, line.step) {
			e.steps = append(e.steps, line.step)
		}
		if e.plan.Trace != nil {
			e.plan.Trace(line.step, string(unescape(line.text)))
		}
	}
	return text, blank
}

// tidyBlankLines leaves one blank line between paragraphs, none at either end, and plain line breaks.
func tidyBlankLines(lines []systemLine) {
	var gap *systemLine // a blank line that stays if text follows it
	started := false
	for i := range lines {
		line := &lines[i]
		switch {
		case line.fate != stays:
			continue
		case len(line.text) > 0:
			gap, started = nil, true
		case started && gap == nil:
			gap = line
		default:
			line.fate, line.step = goes, string(config.Whitespace)
		}
		if line.ending != nil && !bytes.Equal(line.ending, lineBreak) {
			line.ending = lineBreak
			if line.step == "" {
				line.step = string(config.Whitespace)
			}
		}
	}
	if gap != nil {
		gap.fate, gap.step = goes, string(config.Whitespace)
	}
}

// gather joins the lines that share a fate.
func (e *systemEditor) gather(which fate) (text []byte) {
	for _, line := range e.lines {
		if line.fate == which {
			if text != nil {
				text = append(text, lineBreak...)
			}
			text = append(text, line.text...)
		}
	}
	return text
}
