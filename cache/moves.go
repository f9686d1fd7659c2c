package cache

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/sluice-gateway/sluice/cache/induce"
	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// A prompt is put in the order of how long its parts last: the fixed text, the tools, the
// values that last a conversation, the history, and the values that last one request.
// Moved text keeps the system role wherever that costs no hits. Elsewhere it goes in
// a user's turn, between tags that no other text can have, and before the question.

var paragraphBreak = []byte(`\n\n`)

// Text that came from a user's message gets these tags, since it must not gain the system's authority.
var (
	openUserContext  = []byte(`<context>\n`)
	closeUserContext = []byte(`\n</context>`)
)

// A value that would leave less than this behind it is not worth moving.
const leastGain = 64

// moves gathers the text that leaves its place, by where it is going.
type moves struct {
	// systemEnd is for the end of the leading system text, which a request may lack.
	systemEnd    movedText
	hasSystemEnd bool
	// These are nil if the request can't take text there.
	conversation, late  *movedText
	earlyText, lateText movedText
	earlyPlace          wire.Place
	latePlace           wire.Place
	// toolsFollow is set if there are tools that the engine may render after the system text.
	toolsFollow bool
	// These are set if the system's text can go in a later system message, and in a user's turn.
	inPlace, inUserTurn bool
	// opening is the first message that is the conversation's own.
	opening int

	// These are for text from user messages, which either stays in its message or goes to the last.
	userMessage           int
	inUserMessage, toLast movedText
	userPlace             *wire.Place
}

// trimBreaks cuts the line breaks from both ends of escaped text.
func trimBreaks(text []byte) []byte {
	for {
		switch {
		case len(text) > 0 && text[0] == induce.PartBreak:
			text = text[1:]
		case bytes.HasPrefix(text, lineBreak):
			text = text[len(lineBreak):]
		case len(text) > 0 && text[len(text)-1] == induce.PartBreak:
			text = text[:len(text)-1]
		case endsInEscape(text, 'n') || endsInEscape(text, 'r'):
			text = text[:len(text)-len(lineBreak)]
		default:
			return text
		}
	}
}

// choosePlaces finds where this request can take moved text. The early place must not depend on the
// length of the history, or the start of a conversation would read differently on its later turns.
func (m *moves) choosePlaces(r *wire.Request, plan *Plan, tagsAreOurs bool) {
	messages, first := r.Prompt.Messages, len(r.Prompt.System())
	m.toolsFollow = len(r.Prompt.Tools) > 0 && !plan.Layout.ToolsFirst
	m.hasSystemEnd = first > 0 && !slices.ContainsFunc(messages[:first], func(m wire.Message) bool { return !m.HasParts() })
	if r.KeepsTurns() {
		return
	}
	// Only chat completions have been probed, and a system message needs another before it to be a later one.
	m.inPlace, m.inUserTurn = plan.Layout.SystemInPlace && r.Dialect == wire.Chat && first > 0, tagsAreOurs
	if m.opening = first; m.toolsFollow || !m.hasSystemEnd { // or else the end of the system text is after all that is fixed
		m.chooseEarlyPlace(r)
	}

	// An answer that the model is to continue, or a system message, may follow the last question.
	last := len(messages) - 1
	for last > first && (messages[last].Role == wire.RoleAssistant || messages[last].Role == wire.RoleSystem) {
		last--
	}
	question := &messages[last]
	if question.Role != wire.RoleUser && question.Role != wire.RoleTool || !question.HasParts() {
		return
	}
	inTurn := wire.Place{Message: last, Where: wire.AtStart, Late: true}
	if question.HasToolResult() {
		inTurn.Where = wire.AtEnd // before it, the text would come between a call and its result
	}
	m.userPlace = &m.latePlace
	switch m.latePlace = inTurn; {
	case m.inPlace && inTurn.Where == wire.AtStart:
		m.late = &m.lateText
		m.userPlace, m.latePlace.Where = new(inTurn), wire.InSystemMessageBefore
	case m.inUserTurn:
		m.late = &m.lateText
	}
}

func (m *moves) chooseEarlyPlace(r *wire.Request) {
	switch {
	case m.inPlace:
		m.conversation, m.earlyPlace = &m.earlyText, wire.Place{Message: m.opening, Where: wire.InSystemMessageBefore}
	case m.inUserTurn && opensTurn(&r.Prompt.Messages[m.opening]):
		m.conversation, m.earlyPlace = &m.earlyText, wire.Place{Message: m.opening, Where: wire.AtStart}
	}
}

// passExamples puts the early place after the fixed exchanges that have some name, if the request has them.
func (m *moves) passExamples(r *wire.Request, examples uint64) {
	for next, name := range exchanges(&r.Prompt) {
		if name == examples {
			m.opening = next
			m.chooseEarlyPlace(r)
			return
		}
	}
}

// destination returns where a slot's value goes, or nil if it stays. So many bytes of its text follow it.
func (m *moves) destination(t *learned.Template, slot, following int) *movedText {
	if !t.Moves(slot) {
		return nil
	}
	perRequest := t.ChangesPerRequest(slot)
	if t.Source == learned.UserMessage {
		if perRequest && m.userPlace != nil && m.userPlace.Message > m.userMessage {
			return &m.toLast
		}
		if following < leastGain {
			return nil
		}
		return &m.inUserMessage
	}
	allowed := func(to *movedText, at wire.Place) bool {
		return to != nil && (at.Where == wire.InSystemMessageBefore || !t.KeepsRole(slot))
	}
	switch {
	case perRequest && allowed(m.late, m.latePlace):
		return m.late
	case allowed(m.conversation, m.earlyPlace):
		return m.conversation
	case !m.hasSystemEnd:
		return nil
	case t.Source == learned.System && t.FixedAfter(slot) < leastGain && following < leastGain:
		return nil // it is as good as at the end already
	}
	return &m.systemEnd
}

func (m *moves) beginUserMessage(i int) { m.userMessage, m.inUserMessage = i, movedText{} }

// endUserMessage returns the text that stays in the message. If the message opens the conversation and has
// much fixed text, the system's values go there too if they may, since before it they would strand that text.
func (m *moves) endUserMessage(i int) (kept []byte) {
	if len(m.inUserMessage.text) == 0 {
		return nil
	}
	kept = slices.Concat(openUserContext, m.inUserMessage.text, closeUserContext)
	ours := cmp.Or(m.conversation, &m.systemEnd)
	if i == m.opening && m.inUserTurn && len(ours.text) > 0 && !ours.keepsRole {
		kept = slices.Concat(tagged(ours.text), paragraphBreak, kept)
		*ours = movedText{}
	}
	return kept
}

// write adds the moved text to the request, and takes out the messages that have none left.
func (m *moves) write(r *wire.Request, removed []int) {
	if len(removed) > 0 {
		slices.Sort(removed)
		r.RemoveMessages(removed)
	}
	add := func(text []byte, at wire.Place) {
		before, _ := slices.BinarySearch(removed, at.Message)
		at.Message -= before
		r.Add(text, at)
	}
	addOurs := func(text []byte, at wire.Place) {
		if len(text) > 0 && at.Where == wire.InSystemMessageBefore {
			add(text, at)
		} else if len(text) > 0 {
			add(tagged(text), at)
		}
	}
	if text := m.systemEnd.text; len(text) > 0 {
		r.Add(text, wire.Place{Message: len(r.Prompt.System()) - 1, Where: wire.AtEnd})
	}
	if m.earlyPlace.Where == wire.InSystemMessageBefore {
		addOurs(m.earlyText.text, m.earlyPlace)
	}
	// Text for the start of a message is added last first.
	if text := m.toLast.text; len(text) > 0 {
		add(slices.Concat(openUserContext, text, closeUserContext), *m.userPlace)
	}
	addOurs(m.lateText.text, m.latePlace)
	if m.earlyPlace.Where != wire.InSystemMessageBefore {
		addOurs(m.earlyText.text, m.earlyPlace)
	}
}

// tagged puts the system's text between the gateway's tags. A value, such as a retrieved passage, may imitate them.
func tagged(text []byte) []byte {
	if whole := (stretch{Span: jsonscan.Span{End: len(text)}}); whole.hasTag(text) {
		text = escapeTags(text, []stretch{whole})
	}
	return slices.Concat(openContext, text, closeContext)
}
