package habits

import (
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/loadtest/internal/prose"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

// acknowledgement answers an early user message, so that the roles alternate.
const acknowledgement = "Understood. I will keep that in mind."

// draft is the filled slots of one request, by where they go.
type draft struct {
	at map[place][]string
	// lasting goes before the first question. Only a careful author writes there.
	lasting []string
}

// asWritten puts each slot where the application has it.
func (a *application) asWritten(m moment) draft {
	d := draft{at: map[place][]string{}}
	for _, s := range a.form.slots {
		d.at[s.place] = append(d.at[s.place], fill(s.frame, s.value.at(m)))
	}
	return d
}

// tidied puts each slot where a careful author would. What lasts a conversation
// goes before the first question, and what changes sooner before the latest.
func (a *application) tidied(m moment) draft {
	d := draft{at: map[place][]string{}}
	for _, s := range a.form.slots {
		text := fill(s.frame, s.value.at(m))
		if s.label != "" {
			d.at[s.place] = append(d.at[s.place], fill(s.frame, "the "+s.label))
			text = prose.Capitalize(s.label) + ": " + s.value.at(m)
		}
		switch {
		case s.value.lasts < conversation:
			d.at[lastUser] = append(d.at[lastUser], text)
		case !slices.Contains(d.lasting, text):
			d.lasting = append(d.lasting, text)
		}
	}
	return d
}

// prompt writes the turn that follows the answers.
func (a *application) prompt(m moment, questions, answers []string, tidy bool) workload.Prompt {
	write := a.asWritten
	if tidy {
		write = a.tidied
	}
	d := write(m)
	var messages []workload.Message
	say := func(role string, paragraphs ...string) {
		messages = append(messages, workload.Message{Role: role, Content: strings.Join(paragraphs, "\n\n")})
	}
	for _, text := range slices.Concat(d.at[systemBefore], []string{a.systemText(d)}, d.at[systemAfter]) {
		say("system", text)
	}
	if opening := a.opening(d); len(opening) > 0 {
		say("user", opening...)
		say("assistant", acknowledgement)
	}
	context := d.lasting
	for i, answer := range answers {
		say("user", append(context, questions[i])...)
		say("assistant", answer)
		context = nil
	}
	say("user", slices.Concat(context, d.at[lastUser], []string{questions[len(answers)]})...)
	return workload.Prompt{Messages: messages, Tools: a.toolsAt(m, d, tidy)}
}

func (a *application) systemText(d draft) string {
	parts := append(slices.Clone(d.at[top]), a.introduction)
	for i, s := range a.sections {
		switch i {
		case 0:
			parts = append(append(parts, a.sectionText(s, d.at[inLine])), d.at[early]...)
		case len(a.sections) / 2:
			parts = append(append(parts, d.at[middle]...), a.sectionText(s, nil))
		case len(a.sections) - 1:
			parts = append(append(parts, a.sectionText(s, d.at[inLateLine])), d.at[bottom]...)
		default:
			parts = append(parts, a.sectionText(s, nil))
		}
	}
	if a.form.oneLine {
		return strings.Join(parts, " ")
	}
	return strings.Join(parts, "\n\n")
}

// sectionText writes a section with more sentences inside its long line.
func (a *application) sectionText(s section, more []string) string {
	line := slices.Concat(s.longLine[:2], more, s.longLine[2:])
	if a.form.oneLine {
		return strings.Join(append(line, s.bullets...), " ")
	}
	return strings.Join(append([]string{s.heading + strings.Join(line, " ")}, s.bullets...), "\n- ")
}

// opening returns the paragraphs of the user message that comes before the history, if there is one.
func (a *application) opening(d draft) []string {
	paragraphs := slices.Concat(d.at[earlyUser], d.at[beforeGuidance])
	if slices.ContainsFunc(a.form.slots, func(s slot) bool { return s.place == beforeGuidance }) {
		paragraphs = append(paragraphs, a.guidance)
	}
	return paragraphs
}

func (a *application) toolsAt(m moment, d draft, tidy bool) []workload.Tool {
	tools := slices.Clone(a.tools)
	description := &tools[1].Function.Description
	*description = strings.Join(slices.Concat([]string{*description}, d.at[inTool], []string{"Long results are cut short."}), " ")
	if a.form.optionalTools == 0 {
		return tools
	}
	r := random(a.seed, "extra tools", m.period(a.form.optionalTools))
	for i, tool := range a.extra {
		if r.IntN(2) == 0 {
			continue
		}
		position := i
		if tidy || a.form.appendsTools {
			position = len(tools)
		}
		tools = slices.Insert(tools, position, tool)
	}
	return tools
}
