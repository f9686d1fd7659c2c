package answers

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/loadtest/internal/prose"
)

// move is one kind of rewriting, with an application whose prompts call for it.
type move struct {
	name string
	// perRequest is set if the application writes a new value on each turn.
	perRequest bool
	draw       func(*rand.Rand) scene
}

// scene is what an application has put in one prompt.
type scene struct {
	opening []message
	// afterGreeting stands between the user's first message and its answer.
	afterGreeting []message
	tools         []tool
	// value is the text that the control deletes.
	value string
	// direct asks for the value. To answer instructed, the model must follow an instruction that stands next to it.
	direct, instructed question
}

// question has an answer that can be checked.
type question struct {
	text string
	// A right answer has one of right and none of wrong, in any case.
	right, wrong []string
}

func asks(text string, right ...string) question { return question{text: text, right: right} }

func (q question) butNot(wrong ...string) question {
	q.wrong = wrong
	return q
}

func (q question) isAnsweredBy(answer string) bool {
	has := func(part string) bool { return strings.Contains(strings.ToLower(answer), strings.ToLower(part)) }
	return slices.ContainsFunc(q.right, has) && !slices.ContainsFunc(q.wrong, has)
}

// task is the second turn of a conversation. The turns on either side show the gateway how long values last.
type task struct {
	before, sent prompt
	after        []prompt
	control      prompt
	question     question
}

// turn returns the scene's prompt for a conversation.
func (s scene) turn(greeting message, rest ...message) prompt {
	return prompt{slices.Concat(s.opening, []message{greeting}, s.afterGreeting, rest), s.tools}
}

// tasks returns n of them. Every other one depends on an instruction.
func (m move) tasks(seed uint64, n int) []task {
	r := rand.New(rand.NewPCG(seed, xxhash.Sum64String(m.name)))
	tasks := make([]task, n)
	for i := range tasks {
		now := m.draw(r)
		another := func() scene {
			if m.perRequest {
				return m.draw(r)
			}
			return now
		}
		greeting := user(oneOf(r, "Hello from desk «100-999».", "Good morning. This is room «100-999».", "Hi, line «100-999» here.", "Are you there? Seat «100-999»."))
		t := &tasks[i]
		t.question = []question{now.direct, now.instructed}[i%2]
		t.before = another().turn(greeting)
		// A small model is swayed by wording, so tasks that differed only in their values would all go the same way.
		history := []message{
			assistant(oneOf(r, "Hello!", "Hello. How can I help?", "Hi there.", "Yes, go ahead.", "Welcome. What do you need?")),
			user(oneOf(r, "", "", "Quick question. ", "Thanks. ", "One thing. ", "Right. ", "Sorry to bother you. ", "OK. ") + t.question.text),
		}
		t.sent = now.turn(greeting, history...)
		for range 2 {
			history = append(history, assistant(prose.Write(r, "«statement»")), user(prose.Write(r, "«question»")))
			t.after = append(t.after, another().turn(greeting, history...))
		}
		t.control = t.sent.edited(func(text string) string { return strings.ReplaceAll(text, now.value, "") })
	}
	return tasks
}
