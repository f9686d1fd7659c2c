package cache

import (
	"bytes"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/cache/internal/overlap"
)

const (
	// Prompts of one family differ in at most so many lines.
	mostChangedLines = 8
	// Prompts whose openings share so many bytes are taken to be one application's, however they end.
	significantOpening = 200
)

// systemDiff is how a system text differs from an earlier one.
type systemDiff struct {
	changes     []lineChange // the lines that are in both, with other values
	removed     []string     // the lines that only the earlier text has, if sameFamily is set
	inParagraph bool         // a time, number or id has changed inside a paragraph
	sameFamily  bool         // they are equal but for a few short lines, or for such values
	similar     bool         // they have much in common
	// stranded counts the bytes of the lines that both have, after the first that differs.
	stranded int
}

// lineChange is one line as two system prompts have it.
type lineChange struct {
	pattern  Pattern
	was, now string
}

func compareSystems(was, now *systemText) (diff systemDiff) {
	var added, removed []maskedLine
	shared := 0
	for line := range splitLines(now.escaped) {
		switch {
		case isBlank(line):
		case was.has(line):
			shared += len(line)
			if added != nil {
				diff.stranded += len(line)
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
	common := max(shared, overlap.Ends(was.escaped, now.escaped))
	diff.similar = common > 0 && 2*common >= min(len(was.escaped), len(now.escaped))
	if !diff.pairFew(added, removed, shared > 0) {
		diff.pairOpenings(was, now)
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
	diff.sameFamily, diff.similar = true, true
	for _, line := range removed {
		diff.removed = append(diff.removed, line.text)
	}
	return true
}

// addIfRevalued reports whether two lines differ only in their times, numbers and ids.
func (diff *systemDiff) addIfRevalued(was, now maskedLine) bool {
	switch {
	case now.fixed == 0 || now.fixed != was.fixed:
		return false
	case len(now.text) > longestLine:
		diff.inParagraph = true
	default:
		diff.changes = append(diff.changes, lineChange{pattern: mask(now.text), was: was.text, now: now.text})
	}
	return true
}

// pairOpenings finds the lines that change within a template that ends in new
// text, such as retrieved documents. It reads both from the top until they diverge.
func (diff *systemDiff) pairOpenings(was, now *systemText) {
	var found, followed systemDiff // followed has only the changes that fixed text comes after
	shared, rest, more := 0, was.escaped, true
	for line := range splitLines(now.escaped) {
		if !more || len(found.changes) > mostChangedLines {
			break
		}
		earlier, ending := firstLine(rest)
		rest, more = rest[len(earlier)+len(ending):], ending != nil
		if bytes.Equal(line, earlier) {
			shared += len(line)
			if !isBlank(line) {
				followed = found
			}
		} else if !found.addIfRevalued(maskLine(earlier), maskLine(line)) {
			break
		}
	}
	if shared >= significantOpening {
		diff.similar, diff.changes, diff.inParagraph = true, followed.changes, followed.inParagraph
	}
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
