package induce

import (
	"slices"
	"strings"
)

const (
	// longestLabel is the most fixed text that moves with a line's value or as a line of a block's heading.
	longestLabel = 100
	// fewValues is how many values show that a slot is a variable. Two could be an edit of the wording.
	fewValues = 3
	// An unlabelled block is taken for data only in a template with this much fixed text.
	leastAroundUnlabelled = 200
	mostDates             = 4
)

// Options says what a text is.
type Options struct {
	// InPlace is set if no line can leave the text whole, as in a tool's description. Only values then move.
	InPlace bool
	// OneApplication is set if the texts are known to be of one application, as two turns of a conversation are.
	OneApplication bool
}

// From returns the Form of texts that differ. It reports false if they share no fixed
// text, if they differ in too many places, or if none of their differences may move.
func From(texts [][]byte, o Options) (Form, bool) {
	s := &sample{texts: texts}
	for _, text := range texts {
		s.lines = append(s.lines, sequenceOf(text, slices.Collect(Lines(text)), len(text)))
	}
	changes := s.changes()
	if len(changes) > MostSlots {
		return Form{}, false
	}
	s.foreign = isForeign(s.fixedText(changes))
	var slots []placedSlot
	for i := range changes {
		c, free := &changes[i], Span{End: len(s.lines[0].spans)}
		if i > 0 {
			free.Start = changes[i-1].lines[0].End
		}
		if i+1 < len(changes) {
			free.End = changes[i+1].lines[0].Start
		}
		switch {
		case c.isBlock():
			slots = append(slots, s.blockSlot(c, free))
		case !o.InPlace && s.standsAlone(c):
			slots = append(slots, s.lineSlot(c))
		default:
			slots = append(slots, s.spanSlots(c)...)
		}
	}

	keepSomeText(texts[0], slots)
	form := formOf(texts[0], slots)
	for i := range slots {
		switch p := &slots[i]; {
		case p.unmarked && !o.OneApplication && form.FixedAfter(-1) < leastAroundUnlabelled:
			p.Freedom = Stays // the texts may be different applications that share a greeting
		case p.Freedom == Unlabelled && o.InPlace && !s.foreign && !p.orders && p.Kind != Number:
			p.Freedom = Free // a tool's description has no role to keep
		}
	}
	if !slices.ContainsFunc(slots, func(p placedSlot) bool { return p.Freedom != Stays }) {
		return Form{}, false
	}
	for _, slots := range [][]placedSlot{withDates(texts[0], slots), slots} {
		if form = formOf(texts[0], slots); form.Valid() && form.FixedAfter(-1) > 0 && matchesAll(&form, texts) {
			return form, true
		}
	}
	return Form{}, false
}

// placedSlot is a slot, and where its value is in the first text.
type placedSlot struct {
	Slot
	value Span
	// unmarked is set for a block that nothing sets off as data, and orders for values that read as instructions.
	unmarked, orders bool
}

// keepSomeText leaves the first label or heading in its place if no other fixed text would stay. An empty
// message may be refused, and without a system message an engine may put in one of its own.
func keepSomeText(text []byte, slots []placedSlot) {
	from := 0
	for _, p := range slots {
		cut := p.Cut(p.value)
		if cut.Start > from && plain(text[from:cut.Start]) != "" {
			return
		}
		from = cut.End
	}
	if len(slots) > 0 && plain(text[from:]) == "" {
		first := &slots[0]
		first.Before, first.After, first.Referenced = 0, 0, true
		if first.Shape == Line {
			first.Shape = InLine
		}
	}
}

func formOf(text []byte, slots []placedSlot) (form Form) {
	from, taken := 0, 0
	for _, p := range slots {
		fixed := text[from:p.value.Start]
		p.Before = min(p.Before, max(len(fixed)-taken, 0)) // a line between two blocks moves with the first
		form.Segments, form.Slots = append(form.Segments, segmentOf(fixed)), append(form.Slots, p.Slot)
		from, taken = p.value.End, p.After
	}
	form.Segments = append(form.Segments, segmentOf(text[from:]))
	return form
}

func matchesAll(form *Form, texts [][]byte) bool {
	return !slices.ContainsFunc(texts, func(text []byte) bool {
		budget := Budget(text)
		_, matches := form.Match(nil, text, &budget)
		return !matches
	})
}

// Budget returns how much work it is worth to match a text against all of a team's Forms.
func Budget(text []byte) int { return 16*len(text) + 4096 }

// withDates gives each date in the fixed text a slot that stays, so that the Form still matches tomorrow.
func withDates(text []byte, slots []placedSlot) []placedSlot {
	all := slices.Clone(slots)
	for _, date := range findDates(text, mostDates) {
		touches := func(p placedSlot) bool { return p.Cut(p.value).Start <= date.End && date.Start <= p.Cut(p.value).End }
		if !slices.ContainsFunc(all, touches) && !insideEscape(text, date.Start) {
			all = append(all, placedSlot{Slot: Slot{Shape: InLine, Kind: Date, Freedom: Stays}, value: date})
		}
	}
	slices.SortStableFunc(all, func(a, b placedSlot) int { return a.value.Start - b.value.Start })
	return all
}

// standsAlone reports whether a line states one fact, which means the same wherever it stands.
// Any other line keeps its place and its wording, and only its values move.
func (s *sample) standsAlone(c *change) bool {
	if c.multiline || s.fixedBytes(c) > longestLabel {
		return false
	}
	at := c.lines[0].Start
	label, ending := s.label(c), plain(s.texts[0][c.values[len(c.values)-1][0].End:s.lines[0].spans[at].End])
	fixed, kind := label+" … "+ending, kindOf(valuesOf(s.texts, c.values[0]))
	// "You are serving the user u-17." addresses the model, but only tells it a fact.
	tellsFact := strings.HasPrefix(label, "You are ") && !directive.MatchString(fixed) && kind != Text
	if !hasLetters(label) || !tellsFact && isInstruction(fixed) || len(sentences(label)) > 1 || len(sentences("… "+strings.TrimRight(ending, "。"))) > 1 {
		return false
	}
	if hasLetters(ending) && (s.foreign || strings.ContainsAny(ending, "，；")) {
		return false // it may go on with an order that can't be read
	}
	const longestName = 24
	named := len(label) <= longestName && len(strings.Fields(label)) <= 3 && ending == ""
	isFact := tellsFact || named || isKey(label) || statesValue.MatchString(label) || kind == Time && !s.foreign
	// A time or a path says what it is. "Name: Ann" does so only under its heading.
	return isFact && !s.isRepeated(label) && !s.isMember(at) && (kind == Time || kind == Path || !s.isUnderHeading(at))
}

func (s *sample) lineSlot(c *change) placedSlot {
	line, spans := s.lines[0].spans[c.lines[0].Start], gap(c.values[0]).join(c.values[len(c.values)-1])
	slot := Slot{Shape: Line, Kind: kindOf(valuesOf(s.texts, spans)), Freedom: Stays, Label: maskedLabel(s.label(c))}
	slot.Before, slot.After = spans[0].Start-line.Start, line.End-spans[0].End
	// The line is as free as the least free of its values.
	from := line.Start
	for _, value := range c.values {
		label, values := plain(s.texts[0][from:value[0].Start]), valuesOf(s.texts, value)
		ending := plain(s.texts[0][spans[0].End:line.End])
		if freedom := s.freedomOfValue(label, ending, values, isKey(label)); freedom != Stays && slot.Freedom != KeepsRole && (freedom != Free || slot.Freedom == Stays) {
			slot.Freedom = freedom
		}
		from = value[0].End
	}
	return placedSlot{Slot: slot, value: spans[0]}
}

func (s *sample) spanSlots(c *change) (slots []placedSlot) {
	text, line := s.texts[0], s.lines[0].bytes(c.lines[0])
	from := line.Start
	for i, spans := range c.values {
		to := line.End
		if i+1 < len(c.values) {
			to = c.values[i+1][0].Start
		}
		values, before, after := valuesOf(s.texts, spans), sentences(plain(text[from:spans[0].Start])), sentences(plain(text[spans[0].End:to]))
		label := before[len(before)-1]
		slot := Slot{Shape: InLine, Kind: kindOf(values), Referenced: true, Label: maskedLabel(label)}
		slot.Multiline = c.multiline && arePassages(values)
		slot.Freedom = s.freedomOfValue(label, firstWords(after[0], 4), values, isKey(label))
		clause := after[0]
		if slot.Freedom == Free {
			clause, _, _ = strings.Cut(clause, ",") // what follows is about the fact, and does not depend on it
		}
		if slot.Freedom != Stays && (slot.Kind == Number || slot.Kind == Text) && !arePassages(values) && directive.MatchString(label+" "+clause) {
			slot.Freedom = KeepsRole // it is part of an order, such as the most that may be refunded
		}
		slots, from = append(slots, placedSlot{Slot: slot, value: spans[0], orders: areInstructions(values)}), spans[0].End
	}
	return slots
}
