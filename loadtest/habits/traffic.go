package habits

import (
	"strconv"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/internal/prose"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

const (
	conversationsPerSecond = 8 // of all applications together
	meanThink              = 4 * time.Second
	// The clock that prompts show runs this much faster than the plan, so that a run has many hours and a midnight.
	clockRate = 200
)

// Traffic is multi-turn conversations with many applications, each with one form of one habit.
type Traffic struct {
	Seed          uint64
	Forms         int // of each habit, chosen by the seed; at most MostForms
	Conversations int // with each application
}

// MostForms is how many forms every habit has.
const MostForms = 3

// chat is one user's conversation with an application.
type chat struct {
	app       *application
	number    int
	start     time.Duration
	turns     []workload.Turn
	questions []string // each is one line, and unique
}

// chats returns each application's conversations.
func (t Traffic) chats() [][]*chat {
	var all [][]*chat
	meanGap := float64(len(catalog)*t.Forms) / conversationsPerSecond * float64(time.Second)
	for _, h := range catalog {
		for _, i := range random(t.Seed, h.name).Perm(len(h.forms))[:t.Forms] {
			app := newApplication(t.Seed, h.name, h.forms[i])
			arrivals := random(app.seed, "arrivals")
			chats := make([]*chat, t.Conversations)
			for n := range chats {
				// One arrival in each gap lets all applications finish together.
				chats[n] = newChat(app, n, time.Duration((float64(n)+arrivals.Float64())*meanGap))
			}
			all = append(all, chats)
		}
	}
	return all
}

func newChat(app *application, number int, start time.Duration) *chat {
	c := &chat{app: app, number: number, start: start}
	r := random(app.seed, "chat", strconv.Itoa(number))
	// In long conversations the later turns hit whatever the habit, which would hide a miss between users.
	for i := range between(r, 1, 5) {
		turn := workload.Turn{OutputTokens: between(r, 30, 150)}
		if i > 0 {
			turn.Think = meanThink/4 + time.Duration(r.Float64()*1.5*float64(meanThink))
		}
		c.turns, c.questions = append(c.turns, turn), append(c.questions, prose.Write(r, "«question»"))
	}
	return c
}

func (c *chat) prompt(answers []string, tidy bool) workload.Prompt {
	// The plan's time and not the real one, so that every run says the same.
	now := time.Date(2026, time.March, 2, 15, 0, 0, 0, time.UTC).Add(c.start * clockRate)
	for _, turn := range c.turns[:len(answers)+1] {
		now = now.Add(turn.Think)
	}
	return c.app.prompt(moment{seed: c.app.seed, conversation: c.number, turn: len(answers), now: now}, c.questions, answers, tidy)
}

func workloadOf(chats []*chat, tidy bool) workload.Workload {
	w := make(workload.Workload, len(chats))
	for i, c := range chats {
		w[i] = workload.Conversation{Start: c.start, Turns: c.turns, Prompt: func(answers []string) workload.Prompt { return c.prompt(answers, tidy) }}
	}
	return w
}
