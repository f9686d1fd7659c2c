package workload

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// DefaultConversations is the usual length of a run of Agents.
const DefaultConversations = 400

const (
	applications           = 16
	conversationsPerSecond = 4
	meanThink              = 4 * time.Second
	tokensPerLine          = 25
)

// habit is the way in which an application spoils its prefix.
type habit int

const (
	shufflesTools habit = iota
	shufflesKeywords
	writesClock
	writesUserID
	habits
)

// Agents is multi-turn traffic from applications that each have a system prompt
// and tools. A quarter each shuffle their tools, shuffle their schemas'
// keywords, put a clock line at the top of the system prompt, and put a line
// with the user's id in its middle.
type Agents struct {
	Conversations int
	Toolsets      [][]Tool // to draw tools from; nil generates some
	// Tidy writes the very same conversations with tools and keywords in a fixed
	// order, and the clock or id line at the end of the last user message.
	Tidy bool
}

type application struct {
	habit habit
	lines []string // of the system prompt
	tools []Tool
}

// Workload returns the traffic for a seed.
func (a Agents) Workload(seed uint64) Workload {
	apps := make([]application, applications)
	for i := range apps {
		apps[i] = a.application(derive(seed, forSystem, uint64(i)), habit(i)%habits)
	}
	r := random(seed, forArrivals)
	w := make(Workload, a.Conversations)
	var start time.Duration
	for i := range w {
		// Habits take turns, so that each has a quarter of any run.
		app := &apps[i%int(habits)+int(habits)*r.IntN(applications/int(habits))]
		w[i] = newSession(derive(seed, forShape, uint64(i)), app, start, a.Tidy).conversation()
		start += poisson(r, conversationsPerSecond)
	}
	return w
}

func (a Agents) application(seed uint64, h habit) application {
	r := random(seed)
	app := application{habit: h, lines: make([]string, between(r, 30, 90))}
	for i := range app.lines {
		app.lines[i] = text(r.Uint64(), tokensPerLine-2) + "."
	}
	app.tools = drawTools(random(seed, forTools), a.Toolsets, between(r, 8, 16))
	return app
}

// session is one user's conversation with an application.
type session struct {
	seed      uint64
	app       *application
	tidy      bool
	start     time.Duration
	turns     []Turn
	questions []int // tokens
}

func newSession(seed uint64, app *application, start time.Duration, tidy bool) *session {
	r := random(seed)
	s := &session{seed: seed, app: app, tidy: tidy, start: start}
	for i := range between(r, 2, 8) {
		turn := Turn{OutputTokens: between(r, 30, 150)}
		if i > 0 {
			turn.Think = meanThink/4 + time.Duration(r.Float64()*1.5*float64(meanThink))
		}
		s.turns, s.questions = append(s.turns, turn), append(s.questions, between(r, 30, 300))
	}
	return s
}

func (s *session) conversation() Conversation {
	return Conversation{Start: s.start, Turns: s.turns, Prompt: s.prompt}
}

func (s *session) prompt(answers []string) Prompt {
	turn := len(answers)
	lines, ending := s.app.lines, ""
	if line, place := s.volatileLine(turn); line != "" && s.tidy {
		ending = "\n\n" + line
	} else if line != "" {
		lines = slices.Insert(slices.Clone(lines), place, line)
	}
	messages := []Message{{"system", strings.Join(lines, "\n")}}
	for i, answer := range answers {
		messages = append(messages, Message{"user", s.question(i)}, Message{"assistant", answer})
	}
	return Prompt{Messages: append(messages, Message{"user", s.question(turn) + ending}), Tools: s.tools(turn)}
}

func (s *session) question(turn int) string {
	return text(derive(s.seed, forQuestion, uint64(turn)), s.questions[turn])
}

// volatileLine returns the line that varies, if the application has one, and its place.
func (s *session) volatileLine(turn int) (line string, place int) {
	switch s.app.habit {
	case writesClock:
		// The plan's time and not the real one, so that every run says the same.
		now := time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC).Add(s.start)
		for _, t := range s.turns[:turn+1] {
			now = now.Add(t.Think)
		}
		return "Current time: " + now.Format(time.RFC3339), 0
	case writesUserID:
		return fmt.Sprintf("You are serving the user with id u-%08x.", uint32(s.seed)), len(s.app.lines) / 2
	default:
		return "", 0
	}
}

// tools shuffles anew for each request, as a client does that keeps them in a hash map.
func (s *session) tools(turn int) []Tool {
	tools, r := slices.Clone(s.app.tools), random(s.seed, forShuffle, uint64(turn))
	switch {
	case s.tidy:
	case s.app.habit == shufflesTools:
		shuffle(r, tools)
	case s.app.habit == shufflesKeywords:
		for i := range tools {
			tools[i].Function.Parameters = shuffleKeywords(r, tools[i].Function.Parameters)
		}
	}
	return tools
}
