package habits

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/loadtest/internal/prose"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

// application is one program's fixed text, and the form of its habit.
type application struct {
	habit string
	form  form
	seed  uint64

	introduction string
	sections     []section
	guidance     string // a long fixed block for an early user message
	tools, extra []workload.Tool
}

// section is a part of the instructions. It opens with a long line, and may go on with a list.
type section struct {
	heading  string
	longLine []string // its sentences
	bullets  []string
}

// headings are the styles in which applications head their sections. The last writes none.
var headings = []string{"# ◊\n", "## ◊\n\n", "◊:\n", "**◊**\n", ""}

func newApplication(seed uint64, habit string, f form) *application {
	a := &application{habit: habit, form: f, seed: random(seed, habit, f.name).Uint64()}
	r := random(a.seed, "fixed text")
	a.introduction = prose.Write(r, "«introduction»")
	heading := headings[r.IntN(len(headings))]
	for range between(r, 4, 8) {
		a.sections = append(a.sections, section{
			heading:  fill(heading, prose.Write(r, "«topic»")),
			longLine: instructions(r, between(r, 3, 5)),
			bullets:  instructions(r, between(r, 0, 8)),
		})
	}
	a.guidance = "Our team's working agreements:\n- " + strings.Join(instructions(r, 30), "\n- ")
	const extraTools = 4
	tools := newTools(r, between(r, 4, 10)+extraTools)
	a.extra, a.tools = tools[:extraTools], tools[extraTools:]
	return a
}

func instructions(r *rand.Rand, n int) []string {
	sentences := make([]string, n)
	for i := range sentences {
		sentences[i] = prose.Write(r, "«instruction»")
	}
	return sentences
}

func newTools(r *rand.Rand, n int) []workload.Tool {
	var tools []workload.Tool
	for len(tools) < n {
		verb, thing := prose.Write(r, "«verb»"), prose.Write(r, "«thing»")
		name := verb + "_" + thing
		if slices.ContainsFunc(tools, func(t workload.Tool) bool { return t.Function.Name == name }) {
			continue
		}
		properties := []string{fmt.Sprintf(`"id":{"type":"string","description":"The reference number of the %s."}`, thing)}
		for range between(r, 1, 3) {
			key := prose.Write(r, `"«parameter»"`)
			if !slices.ContainsFunc(properties, func(p string) bool { return strings.HasPrefix(p, key) }) {
				properties = append(properties, key+prose.Write(r, `:{"type":"string","description":"Needed when «situation»."}`))
			}
		}
		tools = append(tools, workload.Tool{Type: "function", Function: workload.Function{
			Name:        name,
			Description: fmt.Sprintf("%s a %s. %s", prose.Capitalize(verb), thing, prose.Write(r, "«tool-advice» «tool-advice»")),
			Parameters:  fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":["id"]}`, strings.Join(properties, ",")),
		}})
	}
	return tools
}

// orders returns the sentences of the system text that tell the model what to do.
func (a *application) orders() []string {
	sentences := []string{a.introduction}
	for _, s := range a.sections {
		sentences = slices.Concat(sentences, s.longLine, s.bullets)
	}
	for _, s := range a.form.slots {
		if s.label != "" && s.place != inTool {
			beforeValue, _, _ := strings.Cut(s.frame, "◊")
			sentences = append(sentences, strings.TrimRight(beforeValue, " '`"))
		}
	}
	return sentences
}

func fill(frame, text string) string { return strings.ReplaceAll(frame, "◊", text) }
