package learned

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// Preview outlines a prompt that has the template, as it is sent and as it is rewritten. It has no
// values, and gives fixed text only by its size. The exact places depend on the engine's chat template.
func (t *Template) Preview() (before, after string) {
	const tools, history, question = "tools", "history", "question"
	if t.Source == ToolSet {
		core := humanize.Comma(int64(len(t.CoreTools))) + " tools that every request has"
		return outline([]string{core + ", mixed with those that come and go", history, question}),
			outline([]string{core, "tools that come and go", history, question})
	}
	var lasting, passing []string
	for i := range t.Slots {
		role := ""
		if t.Source != UserMessage && t.KeepsRole(i) {
			role = ", keeps the system role"
		}
		switch {
		case !t.Moves(i):
		case t.ChangesPerRequest(i):
			passing = append(passing, t.Masked(i)+" (lasts a request"+role+")")
		default:
			lasting = append(lasting, t.Masked(i)+" (lasts a conversation"+role+")")
		}
	}
	sent, kept := t.pieces(func(int) bool { return true }), t.pieces(func(slot int) bool { return !t.Moves(slot) })
	moved := slices.Concat(lasting, []string{history}, passing, []string{question})
	switch t.Source {
	case System:
		return outline(sent, []string{tools, history, question}), outline(kept, []string{tools}, moved)
	case LateSystem:
		return outline([]string{tools, "first question"}, sent, []string{history, question}), outline(kept, []string{tools}, moved)
	case Tool:
		return "In a tool: " + outline(sent, []string{"other tools", history, question}), "In a tool: " + outline(kept, []string{"other tools"}, moved)
	default:
		return "In a user message: " + outline(sent, []string{history, question}), "In a user message: " + outline(kept, moved)
	}
}

// pieces lists the fixed text, and those slots that stand in it. A slot that has gone may leave a reference.
func (t *Template) pieces(stands func(slot int) bool) (pieces []string) {
	fixed := t.Segments[0].Len
	endFixed := func() {
		if fixed > 0 {
			pieces = append(pieces, humanize.Bytes(uint64(fixed))+" of fixed text")
		}
		fixed = 0
	}
	for i, slot := range t.Slots {
		fixed -= slot.Before
		switch {
		case stands(i):
			endFixed()
			pieces = append(pieces, t.Masked(i))
		case slot.Referenced:
			endFixed()
			pieces = append(pieces, "a reference to the "+string(slot.Kind))
		}
		fixed += t.Segments[i+1].Len - slot.After
	}
	endFixed()
	return pieces
}

func outline(pieces ...[]string) string { return strings.Join(slices.Concat(pieces...), " → ") }
