package wire

import (
	"math"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// Chat is OpenAI's Chat Completions API.
var Chat = &Dialect{
	Name: "chat", Path: "/v1/chat/completions", Metered: true, Generates: true, UsageOptIn: true,
	prompt: FieldMessages, textPart: "text", maxTokens: []Field{FieldMaxCompletionTokens, FieldMaxTokens},
	probe:    `"messages":[{"role":"user","content":%s}],"max_tokens":1`,
	smallest: `"messages":[{"role":"user","content":"Hi"}],"max_tokens":1`,
	readBody: readChat, readEvent: readChat, errorBody: (*Error).JSON, errorEvent: chatErrorEvent,
}

// Completions is OpenAI's older API, whose replies have the same structure as chat's.
var Completions = &Dialect{
	Name: "completions", Path: "/v1/completions", Metered: true, Generates: true, UsageOptIn: true,
	prompt: FieldPrompt, maxTokens: []Field{FieldMaxTokens},
	probe:    `"prompt":%s,"max_tokens":1`,
	smallest: `"prompt":"Hi","max_tokens":1`,
	readBody: readChat, readEvent: readChat, errorBody: (*Error).JSON, errorEvent: chatErrorEvent,
}

// chatReader reads chat and completions into a Reply.
type chatReader struct{ *Reply }

// readChat reads a chunk or a whole reply.
func readChat(reply *Reply, s *jsonscan.Scanner) (event Event) {
	r := chatReader{reply}
	var hasUsage, hasTimings bool
	choices, firstEnd := 0, 0
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "model":
			event.Model = s.Span()
		case "choices":
			for items := s.Array(); items.Next(); {
				r.readChoice(s)
				choices++
				if choices == 1 {
					firstEnd = r.OutputBytes
				}
			}
		case "usage":
			hasUsage = r.usage.read(s)
		case "x_groq":
			r.usage.readWithin(s)
		case "service_tier":
			r.usage.served.read(s)
		case "timings":
			hasTimings = true
			r.usage.timings.read(s)
		default:
			if signalsError(members.Key, s) {
				event.Kind = EventError
			}
		}
	}
	hasChoices := choices > 0
	if choices > 1 && hasTimings && r.usage.counts[outputTokens] == r.usage.timings.predicted {
		r.noteUncountedChoices(choices, firstEnd)
	}
	if hasUsage {
		r.running = hasChoices && (r.running || !r.finished)
	}
	if hasUsage && hasTimings && r.choices.accounted < r.choices.finished {
		r.addChoiceUsage()
	}
	switch {
	case r.Fault != nil:
		event.Kind = EventError
	case event.Kind != EventError && hasUsage && !hasChoices:
		event.Kind = EventUsageOnly
	}
	event.Opening = r.OutputBytes == 0 && r.choices.finished == 0
	return event
}

// addChoiceUsage turns the usage just read into a running total. llama.cpp, the
// engine that sends timings, accounts for each choice of a stream apart, and so does Moonshot.
func (r chatReader) addChoiceUsage() {
	sums, counts := &r.choices, &r.usage.counts
	if sums.accounted%sums.perPrompt == 0 { // a prompt counts once, however many choices it has
		sums.prompt += counts[promptTokens].N
		sums.cached += counts[cachedTokens].N
	}
	sums.output += counts[outputTokens].N
	sums.accounted++
	counts[promptTokens].N, counts[cachedTokens].N, counts[outputTokens].N = sums.prompt, sums.cached, sums.output
}

// noteUncountedChoices estimates the choices after the first, which llama.cpp
// leaves out of a whole reply's usage.
func (r chatReader) noteUncountedChoices(choices, firstBytes int) {
	others := float64(choices - 1)
	if r.choices.atLimit < choices && firstBytes > 0 {
		others = float64(r.OutputBytes-firstBytes) / float64(firstBytes)
	}
	// No token is shorter than a byte, and each choice may end with one that has none.
	r.usage.uncounted = int64(math.Round(min(others*float64(r.usage.counts[outputTokens].N), float64(r.OutputBytes-firstBytes+choices))))
}

func (r chatReader) readChoice(s *jsonscan.Scanner) {
	hasUsage := false
	var index jsonscan.Value
	finished := false
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "index":
			index = s.Value()
		case "delta", "message":
			r.readDelta(s)
		case "text":
			r.output(s)
		case "usage":
			hasUsage = r.usage.read(s)
		case "finish_reason":
			switch reason := s.Value().Text(); reason {
			case "":
			case "abort", "error":
				r.Fault = Broken("aborted the answer")
			default:
				r.finish(reason)
				finished = true
				if reason == "length" {
					r.choices.atLimit++
				}
			}
		}
	}
	if finished {
		r.choices.finish(index.Int())
		r.finished = r.choices.allFinished()
	}
	if hasUsage && r.choices.accounted < r.choices.finished {
		r.addChoiceUsage()
	}
}

// readDelta counts the output in a message, a delta or a tool call within one.
func (r chatReader) readDelta(s *jsonscan.Scanner) {
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "content", "reasoning", "reasoning_content", "refusal", "name", "arguments", "input", "transcript":
			r.output(s)
		case "extra_content", "reasoning_details", "thinking_blocks":
			r.Seals = appendMemberSeals(r.Seals, members.Key, s)
		case "function", "function_call", "custom", "audio":
			r.readDelta(s)
		case "tool_calls":
			for calls := s.Array(); calls.Next(); {
				r.readDelta(s)
			}
		}
	}
}

func chatErrorEvent(_ *Reply, err *Error) []byte {
	return slices.Concat([]byte("data: "), err.JSON(), []byte("\n\n"))
}

// choices tells when the last of a reply's choices has finished. It goes by
// their indexes, since some backends give one choice's finish reason twice.
type choices struct {
	perPrompt, expected, finished int
	atLimit                       int // how many of the finished ones stopped at the output limit

	// The indexes of the finished choices. The first 64 are bits, so nearly no reply needs the map.
	firstFinished uint64
	laterFinished map[int64]bool

	// The sums over the choices whose own usage has come.
	accounted              int
	prompt, cached, output int64
}

// finish notes that a choice has ended. One with no index is taken to be the next.
func (c *choices) finish(index int64, indexed bool) {
	switch {
	case !indexed || index < 0 || index >= int64(c.expected):
	case index < 64:
		if c.firstFinished&(1<<index) != 0 {
			return
		}
		c.firstFinished |= 1 << index
	case c.laterFinished[index]:
		return
	case c.laterFinished == nil:
		c.laterFinished = map[int64]bool{index: true}
	default:
		c.laterFinished[index] = true
	}
	c.finished++
}

func (c *choices) allFinished() bool { return c.finished >= c.expected }
