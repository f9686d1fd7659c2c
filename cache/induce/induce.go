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
		if slots[i].Freedom == Unlabelled && slots[i].Shape == Block && form.FixedAfter(-1) < leastAroundUnlabelled {
			slots[i].Freedom = Stays // the texts may be different applications that share a greeting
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
			all = append(all, placedSlot{Slot{Shape: InLine, Kind: Date, Freedom: Stays}, date})
		}
	}
	slices.SortStableFunc(all, func(a, b placedSlot) int { return a.value.Start - b.value.Start })
	return all
}

// standsAlone reports whether a line states one fact, which means the same wherever it stands.
func (s *sample) standsAlone(c *change) bool {
	line := s.lines[0].spans[c.lines[0].Start]
	label, ending := s.label(c), plain(s.texts[0][c.values[len(c.values)-1][0].End:line.End])
	fixed := label + " … " + ending
	// "You are serving the user u-17." addresses the model, but only tells it a fact.
	tellsFact := strings.HasPrefix(label, "You are ") && !directive.MatchString(fixed) && kindOf(valuesOf(s.texts, c.values[0])) != Text
	return s.fixedBytes(c) <= longestLabel && hasLetters(label) && (tellsFact || !isInstruction(fixed)) &&
		len(sentences(label)) == 1 && len(sentences("… "+ending)) == 1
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
		if freedom := freedomOf(label+" "+ending, values, isKey(label)); freedom != Stays && slot.Freedom != KeepsRole && (freedom != Free || slot.Freedom == Stays) {
			slot.Freedom = freedom
		}
		from = value[0].End
	}
	return placedSlot{slot, spans[0]}
}

func (s *sample) spanSlots(c *change) (slots []placedSlot) {
	text, line := s.texts[0], s.lines[0].spans[c.lines[0].Start]
	from := line.Start
	for i, spans := range c.values {
		to := line.End
		if i+1 < len(c.values) {
			to = c.values[i+1][0].Start
		}
		values, before, after := valuesOf(s.texts, spans), sentences(plain(text[from:spans[0].Start])), sentences(plain(text[spans[0].End:to]))
		label := before[len(before)-1]
		context := lastWords(label, 8) + " " + firstWords(after[0], 4)
		slot := Slot{Shape: InLine, Kind: kindOf(values), Freedom: freedomOf(context, values, false), Referenced: true, Label: maskedLabel(label)}
		if slot.Freedom != Stays && (slot.Kind == Number || slot.Kind == Text) && directive.MatchString(label+" "+after[0]) {
			slot.Freedom = KeepsRole // it is part of an order, such as the most that may be refunded
		}
		slots, from = append(slots, placedSlot{slot, spans[0]}), spans[0].End
	}
	return slots
}

// freedomOf judges the values of a span or a line by the fixed words around them.
func freedomOf(context string, values []string, keyed bool) Freedom {
	kind := kindOf(values)
	surelyVariable := kind == Time || kind == Path || kind == ID || keyed
	switch {
	case kind == Date, len(values) < fewValues && !surelyVariable, kind == Text && areInstructions(values):
		return Stays
	case mentionsRights(context) && kind != Path, mentionsIdentity(context) && kind != Time && kind != Path:
		return KeepsRole
	case kind == Time || kind == Path || describesSetting(context):
		return Free
	case kind == ID || kind == Number && !slices.ContainsFunc(values, isCount):
		return KeepsRole // under a label that is not known, perhaps in another language, it may be a customer's number
	}
	return Unlabelled
}

func isCount(number string) bool { return len(number) < len("1000") }

// blockSlot makes a block's slot. Its heading and closing lines are looked for within the free lines.
func (s *sample) blockSlot(c *change, free Span) placedSlot {
	spans, lines := bytesOf(s.lines, c.lines), c.lines[0]
	framed := s.frame(lines, free)
	cut := s.lines[0].bytes(framed)
	slot := Slot{Shape: Block, Before: spans[0].Start - cut.Start, After: cut.End - spans[0].End}

	heading := plain(s.texts[0][cut.Start:spans[0].Start])
	above := framed.Start - 1
	for above > free.Start && s.line(above) == "" {
		above--
	}
	if above >= free.Start && introduces(s.line(above)) {
		slot.Referenced = true
		if !hasLetters(heading) {
			heading = s.line(above)
		}
	}
	values := valuesOf(s.texts, spans)
	if heading == "" {
		heading = sharedHeading(values) // a block that is sometimes absent has its heading inside it
	}
	slot.Kind, slot.Label = kindOf(values), maskedLabel(heading)

	labelled, setOff := namesData(heading), heading != "" || s.rowStyleOf(c) != notARow || slot.Kind != Text
	switch {
	case slot.Kind == Date, len(values) < fewValues && !labelled && slot.Kind == Text:
		slot.Freedom = Stays
	case !labelled && (namesInstructions(heading) || areInstructions(values)):
		slot.Freedom = Stays
	case headsRights(heading) || slices.ContainsFunc(values, statesRights):
		slot.Freedom = KeepsRole
	case labelled || setOff && heading == "" || strings.HasPrefix(heading, "<"):
		slot.Freedom = Free
	default:
		slot.Freedom = Unlabelled
	}
	return placedSlot{slot, spans[0]}
}

// frame returns a block's lines with those that open and close it: pairs of tags, rules or fences, and then one heading.
func (s *sample) frame(lines, free Span) Span {
	// Blank lines count only if something lies beyond them.
	above := func() int {
		at := lines.Start - 1
		for at >= free.Start && s.line(at) == "" {
			at--
		}
		return at
	}
	below := func() int {
		at := lines.End
		for at < free.End && s.line(at) == "" {
			at++
		}
		return at
	}
	for {
		top, bottom := above(), below()
		if top < free.Start {
			return lines
		}
		switch opening := s.line(top); {
		case bottom < free.End && closes(s.line(bottom), opening):
			lines = Span{top, bottom + 1}
		case isHeading(opening):
			lines.Start = top
			// A heading can stand inside the tags, as well as above them.
			if outer := above(); outer < free.Start || bottom >= free.End || !closes(s.line(bottom), s.line(outer)) {
				return lines
			}
		default:
			return lines
		}
	}
}

// sharedHeading returns the first line of the values, if all that are not empty have the same one.
func sharedHeading(values []string) (heading string) {
	n := 0
	for _, value := range values {
		if line, _, _ := strings.Cut(value, "\n"); line != "" {
			if n > 0 && line != heading {
				return ""
			}
			heading = line
			n++
		}
	}
	if n < 2 || len(heading) > longestLabel {
		return ""
	}
	return heading
}
