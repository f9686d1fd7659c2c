package wire

import (
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// Messages is Anthropic's Messages API.
var Messages = &API{
	Path: "/v1/messages", Metered: true, Generates: true, Anthropic: true,
	system: FieldSystem, prompt: FieldMessages, textPart: "text", maxTokens: []Field{FieldMaxTokens},
	readBody: readMessage, readEvent: readMessageEvent, errorEvent: messageErrorEvent,
}

// CountTokens counts the tokens of a Messages request without running it.
var CountTokens = &API{
	Path: "/v1/messages/count_tokens", Anthropic: true,
	system: FieldSystem, prompt: FieldMessages, textPart: "text",
	readBody: readPlain,
}

func readMessageEvent(r *Reply, s *jsonscan.Scanner) (event Event) {
	var kind, block []byte
	failed := false
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "type":
			kind = s.Value().Bytes()
		case "message":
			event = readMessage(r, s)
		case "delta":
			r.readBlock(s)
		case "content_block":
			block = s.Value()
			blockScanner := jsonscan.New(block)
			r.readBlock(&blockScanner)
		case "usage":
			r.usage.read(s)
		case "error":
			failed = s.Kind() != jsonscan.Null
		}
	}
	switch {
	case failed || string(kind) == "error":
		event.Kind = EventError
	case string(kind) == "ping":
		event.Kind = EventComment
	case string(kind) == "message_stop":
		event.Kind, r.finished = EventEnd, true
	case string(kind) == "message_start":
		event.Opening = true
	case string(kind) == "content_block_start":
		blockType := typeOfObject(block)
		event.Opening = r.OutputBytes == 0 && (blockType == "text" || blockType == "thinking")
	}
	return event
}

// readMessage reads a message, on its own or as a stream's opening.
func readMessage(r *Reply, s *jsonscan.Scanner) (event Event) {
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "model":
			event.Model = s.Span()
		case "content":
			for blocks := s.Array(); blocks.Next(); {
				r.readBlock(s)
			}
		case "stop_reason":
			r.readStopReason(s)
		case "usage":
			r.usage.read(s)
		default:
			if signalsError(members.Key, s) {
				event.Kind = EventError
			}
		}
	}
	return event
}

// readBlock reads a content block, or a delta of a block or of the message.
func (r *Reply) readBlock(s *jsonscan.Scanner) {
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "text", "thinking", "partial_json", "input":
			r.output(s)
		case "signature", "data", "content":
			r.readSeals(members.Key, s)
		case "stop_reason":
			r.readStopReason(s)
		}
	}
}

func (r *Reply) readStopReason(s *jsonscan.Scanner) {
	switch reason := s.Value().Text(); reason {
	case "":
		return
	case "end_turn", "stop_sequence":
		r.finish("stop")
	case "max_tokens", "model_context_window_exceeded":
		r.finish("length")
	case "tool_use":
		r.finish("tool_calls")
	case "refusal":
		r.finish("content_filter")
	default:
		r.finish(reason)
	}
	r.finished = true
}

func messageErrorEvent(_ *Reply, err *Error) []byte {
	return slices.Concat([]byte("event: error\ndata: "), err.Body(true), []byte("\n\n"))
}
