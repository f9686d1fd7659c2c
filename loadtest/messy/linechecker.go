package messy

import (
	"strings"
	"sync"

	"github.com/sluice-gateway/sluice/loadtest/workload"
)

// systemLines counts the system lines that clients wrote, as the engines saw them.
type systemLines struct {
	Checked int `json:"checked"`
	Lost    int `json:"lost"`
	// Unknown counts requests that match no turn of the workload, and so can't be checked.
	Unknown int `json:"unknown_requests"`
}

func (l *systemLines) add(other systemLines) {
	l.Checked += other.Checked
	l.Lost += other.Lost
	l.Unknown += other.Unknown
}

// lineChecker stands in front of the engines, and looks in each request for every
// line of the system prompt that its client wrote.
type lineChecker struct {
	conversations map[string]workload.Conversation // by their first question

	mu   sync.Mutex
	seen systemLines
}

func newLineChecker(w workload.Workload) *lineChecker {
	conversations := map[string]workload.Conversation{}
	for _, c := range w {
		conversations[c.Prompt(nil).Messages[1].Content] = c
	}
	return &lineChecker{conversations: conversations}
}

func (w *lineChecker) watch(body []byte) {
	lines := w.check(body)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen.add(lines)
}

func (w *lineChecker) check(body []byte) systemLines {
	var opening string
	var answers []string
	arrived := map[string]bool{}
	for _, message := range workload.ReadPrompt(body).Messages {
		text := message.Content
		for line := range strings.SplitSeq(text, "\n") {
			arrived[line] = true
		}
		switch role := message.Role; {
		case role == "assistant":
			answers = append(answers, text)
		case role == "user" && opening == "":
			opening, _, _ = strings.Cut(text, "\n")
		}
	}
	c, known := w.conversations[opening]
	if !known || len(answers) >= len(c.Turns) {
		return systemLines{Unknown: 1}
	}
	var lines systemLines
	for line := range strings.SplitSeq(c.Prompt(answers).Messages[0].Content, "\n") {
		lines.Checked++
		if !arrived[line] {
			lines.Lost++
		}
	}
	return lines
}

func (w *lineChecker) lines() systemLines {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen
}
