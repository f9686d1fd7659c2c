package habits

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/sluice-gateway/sluice/loadtest/workload"
)

// delivery counts what clients wrote, as the engines saw it.
type delivery struct {
	Lines int `json:"lines"`
	Lost  int `json:"lines_lost"`
	// Demoted counts instructions of the system text that are no longer in the system role.
	Demoted int `json:"instructions_demoted"`
	// Unknown counts requests that match no turn of the traffic, and so can't be checked.
	Unknown int `json:"unknown_requests"`
}

func (d *delivery) add(other delivery) {
	d.Lines += other.Lines
	d.Lost += other.Lost
	d.Demoted += other.Demoted
	d.Unknown += other.Unknown
}

func (d *delivery) intact() bool { return d.Lines > 0 && d.Lost+d.Demoted+d.Unknown == 0 }

// checker compares each request that reaches an engine with what its application
// wrote. Tidy traffic is held to the same text, which shows that the twins say the same.
type checker struct {
	turns map[string]chatTurn // by their question

	mu   sync.Mutex
	seen delivery
}

type chatTurn struct {
	chat *chat
	turn int
}

func newChecker(chats [][]*chat) *checker {
	turns := map[string]chatTurn{}
	for _, c := range slices.Concat(chats...) {
		for i, question := range c.questions {
			turns[question] = chatTurn{c, i}
		}
	}
	return &checker{turns: turns}
}

func (c *checker) watch(body []byte) {
	d := c.check(body)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen.add(d)
}

func (c *checker) total() delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen
}

func (c *checker) check(body []byte) delivery {
	arrived := workload.ReadPrompt(body)
	lines := linesOf(arrived)
	var latest chatTurn
	for _, line := range lines {
		if t, ok := c.turns[line]; ok {
			latest = t
		}
	}
	answers := textsOf(arrived, "assistant")
	if latest.chat == nil || len(answers) < latest.turn {
		return delivery{Unknown: 1}
	}
	sent := linesOf(latest.chat.prompt(answers[len(answers)-latest.turn:], false))
	// A tidy twin that has emptied the early user message has nothing to acknowledge.
	sent = slices.DeleteFunc(sent, func(line string) bool { return line == acknowledgement })
	d := delivery{Lines: len(sent), Lost: len(lostLines(sent, lines))}
	system := strings.Join(textsOf(arrived, "system"), "\n")
	for _, sentence := range latest.chat.app.orders() {
		if !strings.Contains(system, sentence) {
			d.Demoted++
		}
	}
	return d
}

// lostLines returns the lines that did not arrive. A line may arrive in pieces, as when a
// value is moved out of it, but then all its words must be in lines that are new.
func lostLines(sent, arrived []string) []string {
	unmatched := map[string]int{}
	for _, line := range arrived {
		unmatched[line]++
	}
	var changed []string
	for _, line := range sent {
		if unmatched[line] == 0 {
			changed = append(changed, line)
			continue
		}
		unmatched[line]--
	}
	pieces := map[string]bool{}
	for line, n := range unmatched {
		if n > 0 {
			for _, word := range wordsOf(line) {
				pieces[word] = true
			}
		}
	}
	return slices.DeleteFunc(changed, func(line string) bool {
		words := wordsOf(line)
		return len(words) > 0 && !slices.ContainsFunc(words, func(word string) bool { return !pieces[word] })
	})
}

func wordsOf(line string) []string {
	return strings.FieldsFunc(line, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
}

// linesOf returns the lines of a prompt's messages and tools, without the blank ones.
func linesOf(p workload.Prompt) (lines []string) {
	add := func(text string) {
		for line := range strings.SplitSeq(text, "\n") {
			if line = strings.TrimSpace(line); line != "" {
				lines = append(lines, line)
			}
		}
	}
	for _, tool := range p.Tools {
		add(tool.Function.Name)
		add(tool.Function.Description)
		for _, property := range gjson.GetBytes(tool.Function.Parameters, "properties").ForEach {
			add(property.Get("description").Str)
		}
	}
	for _, m := range p.Messages {
		add(m.Content)
	}
	return lines
}

func textsOf(p workload.Prompt, role string) (texts []string) {
	for _, m := range p.Messages {
		if m.Role == role {
			texts = append(texts, m.Content)
		}
	}
	return texts
}
