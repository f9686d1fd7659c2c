package cache

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

const (
	// Prompts of one family differ in at most so many lines.
	mostChangedLines = 8
	// Prompts that open with so many bytes in common are one application's, however they end.
	tellingBytes = 200
)

// systemDiff is how a system text differs from an earlier one.
type systemDiff struct {
	changes []lineChange // the lines that are in both, with other values
	gone    []string     // the lines that only the earlier has, if they are kin
	buried  bool         // a time, number or id has changed inside a paragraph
	kin     bool         // they are equal but for a few short lines, or for such values
	similar bool         // they have much in common
	// anchor is the hash of the longest line that both have, by which their template is known.
	anchor uint64
	// stranded counts the bytes of the lines that both have, after the first that differs.
	stranded int
}

// lineChange is one line as two system prompts have it.
type lineChange struct {
	pattern  Pattern
	was, now string
	free     bool // it has fixed text about it, but leans on none of it
}

func compareSystems(was, now *systemText) (diff systemDiff) {
	var added, removed []maskedLine
	shared, longest := 0, 0
	for line := range splitLines(now.escaped) {
		switch {
		case isBlank(line):
		case was.has(line):
			if shared += len(line); added != nil {
				diff.stranded += len(line)
			}
			if len(line) > longest {
				longest, diff.anchor = len(line), lineHash(line)
			}
		case len(added) <= mostChangedLines:
			added = append(added, maskLine(line))
		}
	}
	for line := range splitLines(was.escaped) {
		if len(removed) <= mostChangedLines && !isBlank(line) && !now.has(line) {
			removed = append(removed, maskLine(line))
		}
	}
	common := max(shared, commonEnds(was.escaped, now.escaped))
	diff.similar = common > 0 && 2*common >= min(len(was.escaped), len(now.escaped))
	if !diff.pairFew(added, removed, shared > 0) {
		diff.pairOpenings(was, now)
	}
	for i, change := range diff.changes {
		diff.changes[i].free = shared > 0 && now.standsFree(change)
	}
	return diff
}

// pairFew matches up the lines that differ, and reports whether they are few and short.
func (diff *systemDiff) pairFew(added, removed []maskedLine, anyShared bool) bool {
	if len(added) > mostChangedLines || len(removed) > mostChangedLines {
		return false
	}
	found := *diff
	var reworded []maskedLine
	for _, line := range added {
		if i := slices.IndexFunc(removed, func(old maskedLine) bool { return found.addIfRevalued(old, line) }); i >= 0 {
			removed = slices.Delete(removed, i, i+1)
		} else {
			reworded = append(reworded, line)
		}
	}
	isLong := func(line maskedLine) bool { return len(line.text) > longestLine }
	if rest := slices.Concat(reworded, removed); len(rest) > 0 && (!anyShared || !diff.similar || slices.ContainsFunc(rest, isLong)) {
		return false
	}
	for _, line := range reworded {
		for i, old := range removed {
			if pattern, ok := sharedLabel(old.text, line.text); ok {
				found.changes = append(found.changes, lineChange{pattern: pattern, was: old.text, now: line.text})
				removed = slices.Delete(removed, i, i+1)
				break
			}
		}
	}
	*diff = found
	diff.kin, diff.similar = true, true
	for _, line := range removed {
		diff.gone = append(diff.gone, line.text)
	}
	return true
}

// addIfRevalued reports whether two lines differ only in their times, numbers and ids.
func (diff *systemDiff) addIfRevalued(was, now maskedLine) bool {
	switch {
	case now.fixed == 0 || now.fixed != was.fixed:
		return false
	case len(now.text) > longestLine:
		diff.buried = true
	default:
		diff.changes = append(diff.changes, lineChange{pattern: mask(now.text), was: was.text, now: now.text})
	}
	return true
}

// pairOpenings finds the lines that change within a template that ends in new
// text, such as retrieved documents. It reads both from the top until they part.
func (diff *systemDiff) pairOpenings(was, now *systemText) {
	var found, followed systemDiff // by fixed text
	shared, rest, more := 0, was.escaped, true
	for line := range splitLines(now.escaped) {
		if !more || len(found.changes) > mostChangedLines {
			break
		}
		earlier, ending := firstLine(rest)
		rest, more = rest[len(earlier)+len(ending):], ending != nil
		if bytes.Equal(line, earlier) {
			if shared += len(line); !isBlank(line) {
				followed = found
			}
		} else if !found.addIfRevalued(maskLine(earlier), maskLine(line)) {
			break
		}
	}
	if shared >= tellingBytes {
		diff.similar, diff.changes, diff.buried = true, followed.changes, followed.buried
	}
}

var (
	// structured finds a row of a table, a numbered step, and a member of JSON.
	structured = regexp.MustCompile(`^\s*(?:\||\d+[.)] |"[^"]*":|[{\[]\s*")`)
	// lead finds a line that says what the next one is: a heading, a label or an opening tag.
	lead = regexp.MustCompile(`^\s*(?:#.*|.*[:：]|<[^/>]*>)\s*$`)
)

// standsFree reports whether a line could be taken out of the text, and both still be understood.
func (t *systemText) standsFree(change lineChange) bool {
	alike, fenced, free := 0, false, false
	var previous []byte
	for escaped := range splitLines(t.escaped) {
		if opening := bytes.TrimLeft(escaped, " "); bytes.HasPrefix(opening, []byte("```")) || bytes.HasPrefix(opening, []byte("~~~")) {
			fenced = !fenced
		}
		if len(escaped) <= longestEscapedLine {
			if line := unescape(escaped); change.pattern.matchesBytes(line) {
				if alike++; alike > 1 {
					return false // several alike are a list
				}
				free = !fenced && !structured.Match(line) && (change.pattern.labelled() || !lead.Match(unescape(previous)))
			}
		}
		if !isBlank(escaped) {
			previous = escaped
		}
	}
	return free
}

// plainlyVolatile reports whether one change shows that a line carries a value,
// and is not an instruction that somebody has edited.
func (c *lineChange) plainlyVolatile() bool {
	const mostWords, smallNumber = 4, 3
	label, fixed := c.pattern.Fixed[0], len(strings.Join(c.pattern.Fixed, ""))
	switch {
	case c.pattern.Slots[0] == SlotText:
		return endsInKey(label) && len(strings.Fields(c.now[len(label):])) <= mostWords
	case slices.Equal(c.pattern.Slots, []Slot{SlotNumber}) && len(c.now)-fixed <= smallNumber:
		// A count inside a sentence, as in "within 30 days", is more likely a policy.
		return endsInKey(label) || !strings.HasPrefix(c.pattern.Fixed[1], " ")
	}
	return true
}

// commonEnds returns how many bytes two texts share at their starts and ends.
func commonEnds(a, b []byte) int {
	start, end := commonPrefix(a, b), 0
	for start+end < min(len(a), len(b)) && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return start + end
}

func commonPrefix[T string | []byte](a, b T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
