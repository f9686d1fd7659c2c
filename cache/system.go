package cache

import (
	"bytes"
	"slices"
	"sync"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// These bound the work on one request. A longer system text goes on unchanged.
const (
	mostSystemLines     = 20_000
	longestEditedSystem = 4 << 20
	// longestRounded is the longest line in which times are rounded.
	longestRounded = 16 << 10
)

// systemEditor applies a plan to the lines of the leading system messages.
type systemEditor struct {
	plan      *Plan
	canAppend bool // lines may move to the end of the conversation
	parts     []systemPart
	lines     []systemLine
	hashes    []uint64 // the lines' hashes, sorted; taken when an anchor is first looked for
	learned   []learnedUse
	scratch   []byte
	steps     []string
}

type systemPart struct {
	wire.Part
	message  int
	from, to int // the range of its lines in systemEditor.lines
	// blockwise is set for one of Anthropic's blocks, all of which are rendered. Elsewhere
	// a chat template may read only the first part, as Gemma's does, so no line leaves its own.
	blockwise bool
}

type systemLine struct {
	text, ending []byte // escaped
	fate         fate
	step         string // the step that changed it, if one did
	learned      int    // one more than the index of the learned pattern that it matches
}

// learnedUse is how one of the plan's learned rules applies to this text.
type learnedUse struct {
	checked, anchored bool // the text is of a template in which the rule acts
	matches           int
}

// fate is what is to be done with a line.
type fate uint8

const (
	stays fate = iota
	dropped
	movesToConversationEnd
	movesToSystemEnd // it keeps the system role, whatever the chat template does
)

var systemEditors = sync.Pool{New: func() any { return new(systemEditor) }}

// standardizeSystem also returns the lines that are to end the conversation.
func standardizeSystem(r *wire.Request, plan *Plan, canAppend bool) (steps []string, moved []byte) {
	system, size := r.Prompt.System(), 0
	for i := range system {
		size += len(system[i].Content)
	}
	if size == 0 || size > longestEditedSystem {
		return nil, nil
	}
	if len(plan.Rules)+len(plan.Learned) == 0 && !plan.Whitespace {
		const furthest = 256 // the line comes after a part's other members at most
		if opening := system[0].Content; plan.Hosted || !bytes.Contains(opening[:min(len(opening), furthest)], wire.BillingLine) {
			return nil, nil
		}
	}
	// The text is decoded for the rules, copied into its part, and from there into its message or the conversation.
	const copies, bytesForALine = 3, 160
	lines := countLines(system)
	if lines > mostSystemLines || !plan.affords(copies*size+lines*bytesForALine) {
		return nil, nil
	}
	e := systemEditors.Get().(*systemEditor)
	defer e.release()
	e.plan, e.canAppend = plan, canAppend
	e.lines = slices.Grow(e.lines, lines)
	e.read(system, r.Dialect.Blocks)
	e.decideFates()
	e.skipNeedlessMoves()
	if !e.write(r) {
		return nil, nil
	}
	return e.steps, gather(e.lines, movesToConversationEnd)
}

func (e *systemEditor) release() {
	clear(e.parts)
	clear(e.lines)
	*e = systemEditor{parts: e.parts[:0], lines: e.lines[:0], hashes: e.hashes[:0], learned: e.learned[:0], scratch: e.scratch}
	systemEditors.Put(e)
}

// countLines counts a part with no text as a line. It stops soon after mostSystemLines.
func countLines(system []wire.Message) (lines int) {
	for i := range system {
		for part := range system[i].Parts() {
			for range splitLines(part.Escaped()) {
				lines++
				if lines > mostSystemLines {
					return lines
				}
			}
		}
	}
	return lines
}

func (e *systemEditor) read(system []wire.Message, inBlocks bool) {
	for i := range system {
		blockwise := inBlocks && system[i].Content.Kind() == jsonscan.Array
		for part := range system[i].Parts() {
			from := len(e.lines)
			if part.Text.Len() > 0 {
				for text, ending := range splitLines(part.Escaped()) {
					e.lines = append(e.lines, systemLine{text: text, ending: ending})
				}
			}
			e.parts = append(e.parts, systemPart{part, i, from, len(e.lines), blockwise})
		}
	}
}

// decideFates decides the fate of each line.
func (e *systemEditor) decideFates() {
	e.learned = append(e.learned, make([]learnedUse, len(e.plan.Learned))...)
	for i := range e.lines {
		line := &e.lines[i]
		if trimmed := trimEnd(line.text); e.plan.Whitespace && len(trimmed) < len(line.text) {
			line.text, line.step = trimmed, string(config.Whitespace)
		}
		if !e.applyRules(line) && len(e.learned) > 0 && len(line.text) <= longestEscapedLine {
			line.learned = 1 + e.learnedFor(line.text)
		}
	}
	atStart := !e.plan.Hosted
	for i := range e.lines {
		line := &e.lines[i]
		if atStart && bytes.HasPrefix(line.text, wire.BillingLine) {
			line.fate, line.step = dropped, stepBillingLine
		} else if line.learned > 0 {
			e.applyLearned(line)
		}
		atStart = atStart && (line.fate != stays || isBlank(line.text))
	}
}

// learnedFor counts a line under its learned rule, and returns that rule's index or -1.
func (e *systemEditor) learnedFor(escaped []byte) int {
	text := e.unescape(escaped)
	for i := range e.learned {
		use, rule := &e.learned[i], &e.plan.Learned[i]
		if use.checked && !use.anchored || !rule.Pattern.matchesBytes(text) {
			continue
		}
		if !use.checked {
			use.checked, use.anchored = true, len(rule.Anchors) == 0 || e.hasAny(rule.Anchors)
		}
		if use.anchored {
			use.matches++
			return i
		}
	}
	return -1
}

// hasAny reports whether the text has a line with one of the hashes.
func (e *systemEditor) hasAny(anchors []uint64) bool {
	if len(e.hashes) == 0 {
		for i := range e.lines {
			e.hashes = append(e.hashes, lineHash(e.lines[i].text))
		}
		slices.Sort(e.hashes)
	}
	return slices.ContainsFunc(anchors, func(anchor uint64) bool {
		_, found := slices.BinarySearch(e.hashes, anchor)
		return found
	})
}

func (e *systemEditor) applyLearned(line *systemLine) {
	switch rule := &e.plan.Learned[line.learned-1]; {
	case e.learned[line.learned-1].matches > 1 && rule.By == "":
		// Several alike are a list, and belong where they are unless an operator has said otherwise.
	case rule.keepsRole():
		line.fate = movesToSystemEnd
	case e.canAppend:
		line.fate, line.step = movesToConversationEnd, stepLearned
	}
}

// skipNeedlessMoves leaves in place the lines that are to move to the end of the system text and are there already, and names the step of the others.
func (e *systemEditor) skipNeedlessMoves() {
	message, atEnd := -1, false
	for _, part := range slices.Backward(e.parts) {
		if part.message != message || !part.blockwise {
			message, atEnd = part.message, true
		}
		for i := part.to - 1; i >= part.from; i-- {
			switch line := &e.lines[i]; {
			case line.fate != movesToSystemEnd:
				atEnd = atEnd && (line.fate != stays || isBlank(line.text))
			case atEnd:
				line.fate = stays
			case line.learned > 0:
				line.step = stepLearned
			default:
				line.step = string(config.Move)
			}
		}
	}
}

// unescape returns a line's text, which is good until the next call.
func (e *systemEditor) unescape(line []byte) []byte {
	if bytes.IndexByte(line, '\\') < 0 {
		return line
	}
	e.scratch = jsonscan.AppendUnescaped(slices.Grow(e.scratch[:0], len(line)), line)
	return e.scratch
}

// applyRules reports whether one of the operator's rules matches the line.
func (e *systemEditor) applyRules(line *systemLine) bool {
	if len(e.plan.Rules) == 0 {
		return false
	}
	text := e.unescape(line.text)
	rule := firstMatch(e.plan.Rules, text)
	switch {
	case rule == nil:
		return false
	case rule.Action == config.Round:
		if len(text) > longestRounded {
			break
		}
		if rounded := roundTimes(string(text), rule.Step); rounded != string(text) {
			line.text, line.step = escape(rounded), string(rule.Action)
			return e.applyRules(line) // as a second pass would
		}
	case rule.Action == config.Drop:
		line.fate, line.step = dropped, string(rule.Action)
	case isBlank(line.text):
	case rule.AsSystem:
		line.fate = movesToSystemEnd
	case e.canAppend:
		line.fate, line.step = movesToConversationEnd, string(rule.Action)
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
		last    [][]byte // the lines that get a block of their own, after any breakpoint
	}, len(r.Prompt.System()))
	for _, part := range e.parts {
		content := &contents[part.message]
		rewritten, blank := e.join(part)
		if last := gather(e.lines[part.from:part.to], movesToSystemEnd); last != nil && part.blockwise {
			content.last = append(content.last, last)
		} else if last != nil {
			rewritten = append(append(rewritten, lineBreak...), last...)
		}
		switch {
		case rewritten == nil:
			content.parts = append(content.parts, part.JSON)
			continue
		case !blank:
			content.parts = append(content.parts, append(rewritten, part.JSON[part.Text.End-1:]...))
		case part.Breakpoint:
			return false
		}
		content.changed = true
	}
	for i, content := range contents {
		if content.last != nil {
			content.parts = append(content.parts, r.Dialect.TextPart(bytes.Join(content.last, lineBreak)))
		}
		if content.changed {
			r.SetParts(i, content.parts)
		}
	}
	return true
}

// join returns the part's JSON up to the end of its new text, or nil if it has not changed.
func (e *systemEditor) join(part systemPart) (text []byte, blank bool) {
	lines, before := e.lines[part.from:part.to], part.Escaped()
	if e.plan.Whitespace {
		tidyBlankLines(lines)
	}
	if len(before) == 0 || !slices.ContainsFunc(lines, func(line systemLine) bool { return line.step != "" }) {
		return nil, false
	}
	text, blank = append(make([]byte, 0, len(part.JSON)), part.JSON[:part.Text.Start+1]...), true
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
			line.fate, line.step = dropped, string(config.Whitespace)
		}
		if line.ending != nil && !bytes.Equal(line.ending, lineBreak) {
			line.ending = lineBreak
			if line.step == "" {
				line.step = string(config.Whitespace)
			}
		}
	}
	if gap != nil {
		gap.fate, gap.step = dropped, string(config.Whitespace)
	}
}

// gather joins the lines that share a fate.
func gather(lines []systemLine, which fate) (text []byte) {
	for _, line := range lines {
		if line.fate == which {
			if text != nil {
				text = append(text, lineBreak...)
			}
			text = append(text, line.text...)
		}
	}
	return text
}
