package learned

import "github.com/sluice-gateway/sluice/cache/induce"

// Pins reports whether a cut from a system text would take all or part of a pinned line with it.
// Pinned lines are short and stand in short blocks, so it looks only near the cut's start.
func (t *Team) Pins(text []byte, cut induce.Span) bool {
	const reach = 1 << 10
	if t.library.Pinned == nil {
		return false
	}
	from := max(cut.Start-reach, 0)
	near := text[from:min(len(text), cut.Start+2*reach)]
	for line := range induce.Lines(near) {
		if from+line.Start >= cut.End {
			break
		}
		if from+line.End > cut.Start && t.library.Pinned(t.name, line.In(near)) {
			return true
		}
	}
	return false
}

// leavePinnedLines makes each slot stay that would move a pinned line, so that the template is not even suggested for it.
func (t *Team) leavePinnedLines(template *Template, text []byte) {
	budget := induce.Budget(text)
	values, _ := template.Match(nil, text, &budget) // it was induced from this text
	for i, value := range values {
		if slot := &template.Slots[i]; t.Pins(text, slot.Cut(value)) {
			slot.Freedom = induce.Stays
		}
	}
}
