package wire

import (
	"math"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// Chat is OpenAI's Chat Completions API.
var Chat = &API{
	Path: "/v1/chat/completions", Metered: true, Generates: true, UsageOptIn: true,
	prompt: FieldMessages, textPart: "text", maxTokens: []Field{FieldMaxCompletionTokens, FieldMaxTokens},
	readBody: readChat, readEvent: readChat, errorEvent: chatErrorEvent,
}

// Completions is OpenAI's older API, whose replies have the same outline.
var Completions = &API{
	Path: "/v1/completions", Metered: true, Generates: true, UsageOptIn: true,
	prompt: FieldPrompt, maxTokens: []Field{FieldMaxTokens},
	readBody: readChat, readEvent: readChat, errorEvent: chatErrorEvent,
}

// readChat reads a chunk or a whole reply.
func readChat(r *Reply, s *jsonscan.Scanner) (event Event) {
	var hasUsage, hasTimings bool
	choices, firstEnd := 0, 0
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "model":
			event.Model = s.Span()
		case "choices":
			for items := s.Array(); items.Next(); {
				r.readChoice(s)
				if choices++; choices == 1 {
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
	if choices > 1 && hasTimings && r.usage.output == r.usage.timings.predicted {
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
func (r *Reply) addChoiceUsage() {
	sums, usage := &r.choices, &r.usage
	if sums.accounted%sums.perPrompt == 0 { // a prompt counts once, however many choices it has
		sums.prompt += usage.prompt.N
		sums.cached += usage.cached.N
	}
	sums.output += usage.output.N
	sums.accounted++
	usage.prompt.N, usage.cached.N, usage.output.N = sums.prompt, sums.cached, sums.output
}

// noteUncountedChoices estimates the choices after the first, which llama.cpp
// leaves out of a whole reply's usage.
func (r *Reply) noteUncountedChoices(choices, firstBytes int) {
	others := float64(choices - 1)
	if r.choices.atLimit < choices && firstBytes > 0 {
		others = float64(r.OutputBytes-firstBytes) / float64(firstBytes)
	}
	// No token is shorter than a byte, and each choice may end with one that has none.
	r.usage.uncounted = int64(math.Round(min(others*float64(r.usage.output.N), float64(r.OutputBytes-firstBytes+choices))))
}

func (r *Reply) readChoice(s *jsonscan.Scanner) {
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
				if finished = true; reason == "length" {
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
func (r *Reply) readDelta(s *jsonscan.Scanner) {
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "content", "reasoning", "reasoning_content", "refusal", "name", "arguments", "input", "transcript":
			r.output(s)
		case "extra_content", "reasoning_details", "thinking_blocks":
			r.readSeals(members.Key, s)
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
	return slices.Concat([]byte("data: "), err.Body(false), []byte("\n\n"))
}
