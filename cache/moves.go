package cache

import (
	"slices"

	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// A prompt is put in the order of how long its parts last: the fixed text, the tools, the
// values that last a conversation, the history, and the values that last one request.
//
// Moved text goes at the end of the system text where that costs no hits. Otherwise it goes before a
// question, either in a system message of its own or in the user's turn, between tags that no other text
// can have. The choice follows the benchmark of answers, in which a later system message
// did harm when it held a block, or when it came straight after the first.

var paragraphBreak = []byte(`\n\n`)

// Text that came from a user's message gets these tags, since it must not gain the system's authority.
var (
	openUserContext  = []byte(`<context>\n`)
	closeUserContext = []byte(`\n</context>`)
)

// questionLabel follows a moved block. Without it, a small model takes a short question for more of the block.
var questionLabel = []byte("The user says:")

// A value that would leave less than this behind it is not worth moving.
const leastGain = 64

// moves gathers the text that leaves its place, by where it is going.
type moves struct {
	// systemEnd is the end of the leading system text. The early places are before the
	// conversation's own first message, and the late ones before its last question.
	systemEnd, earlySystem, earlyTurn, lateSystem, lateTurn destination
	// toolsFollow is set if there are tools that the engine may render after the system text.
	toolsFollow bool
	// These are set if the system's text can go in a later system message, and in a user's turn.
	inPlace, inUserTurn bool
	// opening is the first message that is the conversation's own.
	opening int
	// introduction opens a later system message. A small model takes the last of those for all its instructions.
	introduction []byte

	// Text from a user's message either stays in that message or goes to the last.
	userMessage   int
	inUserMessage movedText
	toLast        destination
}

// destination is a place in the prompt, and the text that is going there.
type destination struct {
	movedText

	at wire.Place
	// open is set if the request can take text there.
	open bool
}

func (d *destination) openAt(at wire.Place) { d.at, d.open = at, true }

// choosePlaces finds where this request can take moved text. The early places must not depend on the
// length of the history, or the start of a conversation would read differently on its later turns.
func (m *moves) choosePlaces(r *wire.Request, plan *Plan, tagsAreOurs bool) {
	messages, first := r.Prompt.Messages, len(r.Prompt.System())
	m.toolsFollow = len(r.Prompt.Tools) > 0 && !plan.Layout.ToolsFirst
	m.systemEnd.open = first > 0 && !slices.ContainsFunc(messages[:first], func(m wire.Message) bool { return !m.HasParts() })
	if r.KeepsTurns() {
		return
	}
	// Only chat completions have been probed, and a system message needs another before it to be a later one.
	m.inPlace, m.inUserTurn = plan.Layout.SystemInPlace && r.Dialect == wire.Chat && first > 0, tagsAreOurs
	if m.opening = first; m.toolsFollow || !m.systemEnd.open { // or else the end of the system text is after all that is fixed
		m.chooseEarlyPlaces(r)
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
	} else if m.inPlace {
		m.lateSystem.openAt(wire.Place{Message: last, Where: wire.InSystemMessageBefore, Late: true})
	}
	m.toLast.openAt(inTurn)
	if m.inUserTurn {
		m.lateTurn.openAt(inTurn)
	}
}

func (m *moves) chooseEarlyPlaces(r *wire.Request) {
	if m.inPlace {
		m.earlySystem.openAt(wire.Place{Message: m.opening, Where: wire.InSystemMessageBefore})
	}
	if m.inUserTurn && opensTurn(&r.Prompt.Messages[m.opening]) {
		m.earlyTurn.openAt(wire.Place{Message: m.opening, Where: wire.AtStart})
	}
}

// passExamples puts the early places after the fixed exchanges that have some name, if the request has them.
func (m *moves) passExamples(r *wire.Request, examples uint64) {
	for next, name := range exchanges(&r.Prompt) {
		if name == examples {
			m.opening = next
			m.chooseEarlyPlaces(r)
			return
		}
	}
}

// destinationOf returns where a slot's value goes, or nil if it stays. So many bytes of its text follow it.
func (m *moves) destinationOf(t *learned.Template, slot, following int) *movedText {
	if !t.Moves(slot) {
		return nil
	}
	perRequest, keepsRole := t.ChangesPerRequest(slot), t.KeepsRole(slot)
	if t.Source == learned.UserMessage {
		if perRequest && m.toLast.open && m.toLast.at.Message > m.userMessage {
			return &m.toLast.movedText
		}
		if following < leastGain {
			return nil
		}
		return &m.inUserMessage
	}
	switch {
	case perRequest && m.lateSystem.open && (keepsRole || !t.Slots[slot].IsBlock() || !m.lateTurn.open):
		return &m.lateSystem.movedText
	case perRequest && m.lateTurn.open && !keepsRole:
		return &m.lateTurn.movedText
	case m.earlyTurn.open && !keepsRole:
		return &m.earlyTurn.movedText
	case m.earlySystem.open:
		return &m.earlySystem.movedText
	case !m.systemEnd.open:
		return nil
	case t.Source == learned.System && t.FixedAfter(slot) < leastGain && following < leastGain:
		return nil // it is as good as at the end already
	}
	return &m.systemEnd.movedText
}

func (m *moves) beginUserMessage(i int) { m.userMessage, m.inUserMessage = i, movedText{} }

// endUserMessage returns the text that stays in the message. If the message opens the conversation and has
// much fixed text, the system's values go there too if they may, since before it they would strand that text.
func (m *moves) endUserMessage(i int) (kept []byte) {
	if len(m.inUserMessage.text) == 0 {
		return nil
	}
	kept = slices.Concat(openUserContext, m.inUserMessage.text, closeUserContext)
	ours := &m.systemEnd.movedText
	if m.earlyTurn.open {
		ours = &m.earlyTurn.movedText
	}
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
	if text := m.systemEnd.text; len(text) > 0 {
		r.Add(text, wire.Place{Message: len(r.Prompt.System()) - 1, Where: wire.AtEnd})
	}
	for _, d := range []*destination{&m.earlySystem, &m.lateSystem} {
		if len(d.text) > 0 && len(m.introduction) > 0 {
			add(slices.Concat(m.introduction, lineBreak, d.text), d.at)
		} else if len(d.text) > 0 {
			add(d.text, d.at)
		}
	}
	// Text for the start of a message is added last first.
	if (m.lateTurn.hasBlock || m.toLast.hasBlock) && m.toLast.at.Where == wire.AtStart {
		add(questionLabel, m.toLast.at)
	}
	if text := m.toLast.text; len(text) > 0 {
		add(slices.Concat(openUserContext, text, closeUserContext), m.toLast.at)
	}
	for _, d := range []*destination{&m.lateTurn, &m.earlyTurn} {
		if len(d.text) > 0 {
			add(tagged(d.text), d.at)
		}
	}
}

// tagged puts the system's text between the gateway's tags. A value, such as a retrieved passage, may imitate them.
func tagged(text []byte) []byte {
	if whole := (stretch{Span: jsonscan.Span{End: len(text)}}); whole.hasTag(text) {
		text = escapeTags(text, []stretch{whole})
	}
	return slices.Concat(openContext, text, closeContext)
}
