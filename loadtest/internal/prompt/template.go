package prompt

import (
	"encoding/json"
	"slices"
)

// mediaTokens is what an image, or any other part that is not text, takes up
// whatever its size.
const mediaTokens = 256

// Conversation is a chat request, in whichever API it came.
type Conversation struct {
	// Settings are arguments to the template. They come first in the prompt.
	Settings []string
	Tools    []Tool
	Messages []Message
}

// Tool is a function that the model may call.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
}

// Message is one turn.
type Message struct {
	Role  string
	Parts []Part
	Calls []Call
}

// Part is text, or else media that is known by its address or contents.
type Part struct {
	Text  string
	Media string
}

// Call is a use of a tool.
type Call struct {
	Name      string
	Arguments string
}

// Render returns the prompt: a system turn with the leading system text and
// then the tools, the other messages in order, and the opening of the answer.
//
// The order of tools and of the keys in their parameters changes the tokens. JSON's
// white space and escapes, sampling parameters and call ids do not.
func (c Conversation) Render() []Token {
	var tokens []Token
	for _, setting := range c.Settings {
		tokens = appendText(tokens, setting)
	}

	messages := c.Messages
	system := Message{Role: "system"}
	if len(messages) > 0 && slices.Contains([]string{"system", "developer"}, messages[0].Role) {
		system.Parts, messages = messages[0].Parts, messages[1:]
	}
	if len(system.Parts) > 0 || len(c.Tools) > 0 {
		tokens = appendMessage(tokens, system)
		for _, tool := range c.Tools {
			tokens = append(tokens, marker("tool"))
			tokens = appendText(tokens, tool.Name+": "+tool.Description+"\n")
			tokens = appendText(tokens, NormalizeJSON(string(tool.Parameters)))
		}
		tokens = append(tokens, marker("end"))
	}

	for _, m := range messages {
		tokens = append(appendMessage(tokens, m), marker("end"))
	}
	return appendMessage(tokens, Message{Role: "assistant"})
}

// appendMessage renders a turn and leaves it open.
func appendMessage(tokens []Token, m Message) []Token {
	tokens = append(tokens, marker("start"), marker(m.Role))
	for i, part := range m.Parts {
		if i > 0 {
			tokens = appendText(tokens, "\n")
		}
		if part.Media != "" {
			tokens = append(tokens, slices.Repeat([]Token{marker(part.Media)}, mediaTokens)...)
		}
		tokens = appendText(tokens, part.Text)
	}
	for _, call := range m.Calls {
		tokens = appendCall(tokens, call)
	}
	return tokens
}

func appendCall(tokens []Token, call Call) []Token {
	return appendText(append(tokens, marker("call "+call.Name)), NormalizeJSON(call.Arguments))
}
