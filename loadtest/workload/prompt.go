package workload

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

// Prompt is what a chat request says.
type Prompt struct {
	Messages []Message `json:"messages"`
	Tools    []Tool    `json:"tools,omitempty"`
}

// Message is one message of a chat.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// Tool is a tool in the Chat Completions API.
type Tool struct {
	Type     string   `json:"type"`
	Function Function `json:"function"`
}

// Function is what a Tool calls.
type Function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
}

// ReadPrompt returns what a chat request says. A message in several parts has them on separate lines.
func ReadPrompt(body []byte) (p Prompt) {
	request := gjson.ParseBytes(body)
	for _, message := range request.Get("messages").Array() {
		p.Messages = append(p.Messages, Message{message.Get("role").Str, textOf(message.Get("content"))})
	}
	for _, f := range request.Get("tools.#.function").Array() {
		p.Tools = append(p.Tools, Tool{"function", Function{f.Get("name").Str, f.Get("description").Str, json.RawMessage(f.Get("parameters").Raw)}})
	}
	return p
}

func textOf(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var parts []string
	for _, part := range content.Array() {
		parts = append(parts, part.Get("text").Str)
	}
	return strings.Join(parts, "\n")
}
