package prompt

import (
	"encoding/json"
	"errors"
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

// LaterSystem is what a template does with a system message that is not the first message.
type LaterSystem string

// Each of these is how some real model's template behaves.
const (
	SystemInPlace LaterSystem = "in-place" // it is a turn like any other
	SystemHoisted LaterSystem = "hoisted"  // its text joins the leading system text
	SystemRefused LaterSystem = "refused"  // the request fails
	SystemDropped LaterSystem = "dropped"  // it is left out, with no error
)

// ErrLaterSystem is the refusal of a template that takes a system message only at the start.
var ErrLaterSystem = errors.New("a system message must be the first message")

// Template is a chat template. The zero Template puts the tools after the
// system text, and keeps a later system message in place.
type Template struct {
	ToolsFirst  bool
	LaterSystem LaterSystem
}

// Render returns the prompt under the zero Template, which refuses nothing.
func (c Conversation) Render() []Token {
	tokens, _ := Template{}.Render(c)
	return tokens
}

// Render returns the prompt: a system turn with the leading system text and
// the tools, the other messages in order, and the opening of the answer.
//
// The order of tools and of the keys in their parameters changes the tokens. JSON's
// white space and escapes, sampling parameters and call ids do not.
func (t Template) Render(c Conversation) ([]Token, error) { return t.Spell(c, nil) }

// Spell is Render, and also gives the text of each token to spelt, unless that is nil.
func (t Template) Spell(c Conversation, spelt func(Token, string)) ([]Token, error) {
	system, turns, err := t.arrange(c.Messages)
	if err != nil {
		return nil, err
	}
	w := writer{spelt: spelt}
	for _, setting := range c.Settings {
		w.text(setting)
	}
	if len(system) > 0 || len(c.Tools) > 0 {
		w.open("system")
		if t.ToolsFirst {
			w.tools(c.Tools)
			w.parts(system)
		} else {
			w.parts(system)
			w.tools(c.Tools)
		}
		w.marker("end")
	}
	for _, m := range turns {
		w.open(m.Role)
		w.parts(m.Parts)
		for _, call := range m.Calls {
			w.call(call)
		}
		w.marker("end")
	}
	w.open("assistant")
	return w.tokens, nil
}

// SpellText returns the tokens of plain text, and gives the text of each to spelt.
func SpellText(text string, spelt func(Token, string)) []Token {
	w := writer{spelt: spelt}
	w.text(text)
	return w.tokens
}

// arrange parts the text of the leading system turn from the turns that follow it.
func (t Template) arrange(messages []Message) (system []Part, turns []Message, err error) {
	turns = make([]Message, 0, len(messages))
	for i, m := range messages {
		isSystem := m.Role == "system" || m.Role == "developer"
		switch {
		case isSystem && (i == 0 || t.LaterSystem == SystemHoisted):
			system = slices.Concat(system, m.Parts)
		case isSystem && t.LaterSystem == SystemRefused:
			return nil, nil, ErrLaterSystem
		case isSystem && t.LaterSystem == SystemDropped:
		default:
			turns = append(turns, m)
		}
	}
	return system, turns, nil
}

// writer gathers the tokens of a prompt.
type writer struct {
	tokens []Token
	spelt  func(Token, string) // may be nil
}

func (w *writer) text(text string) {
	next := len(w.tokens)
	w.tokens = appendText(w.tokens, text)
	if w.spelt == nil {
		return
	}
	for piece := range pieces(text) {
		w.spelt(w.tokens[next], piece)
		next++
	}
}

func (w *writer) marker(name string) {
	w.tokens = append(w.tokens, marker(name))
	if w.spelt != nil {
		w.spelt(marker(name), "<|"+name+"|>")
	}
}

func (w *writer) open(role string) {
	w.marker("start")
	w.marker(role)
}

func (w *writer) parts(parts []Part) {
	for i, part := range parts {
		if i > 0 {
			w.text("\n")
		}
		if part.Media != "" {
			token := marker(part.Media)
			w.tokens = append(w.tokens, slices.Repeat([]Token{token}, mediaTokens)...)
			if w.spelt != nil {
				w.spelt(token, "<|media|>")
			}
		}
		w.text(part.Text)
	}
}

func (w *writer) tools(tools []Tool) {
	for _, tool := range tools {
		w.marker("tool")
		w.text(tool.Name + ": " + tool.Description + "\n")
		w.text(NormalizeJSON(string(tool.Parameters)))
	}
}

func (w *writer) call(call Call) {
	w.marker("call " + call.Name)
	w.text(NormalizeJSON(call.Arguments))
}

func callTokens(call Call) []Token {
	var w writer
	w.call(call)
	return w.tokens
}
