// Package wire knows the API dialects that pass through the gateway: where a
// request keeps its model and prompt, what a reply's events mean, how usage is
// spelled and what an error looks like.
//
// Bodies are scanned for spans and edited as bytes, never decoded and encoded
// again, so whatever the gateway does not know goes through untouched. All that
// is special about one API stands in the file named for it.
package wire

import (
	"bytes"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// API is one proxied route and its dialect.
type API struct {
	Path       string
	Metered    bool
	Generates  bool // produces tokens, so it can stream
	UsageOptIn bool // a stream carries usage only if stream_options asks
	Stores     bool // the backend keeps replies, which later calls name by id
	Anthropic  bool // has Anthropic's shape of errors, keys and usage

	system    Field   // holds the system text, if the conversation does not
	prompt    Field   // holds the conversation, or the texts to work on
	textPart  string  // the type of a content part of text, if the prompt is a conversation
	maxTokens []Field // the output limit's names; the first one present wins

	readBody  func(*Reply, *jsonscan.Scanner) Event
	readEvent func(*Reply, *jsonscan.Scanner) Event
	// errorEvent frames an error that comes after a stream has begun.
	errorEvent func(*Reply, *Error) []byte
}

// Suffix returns the part of the path that follows a backend's base URL.
func (a *API) Suffix() string { return a.Path[len("/v1"):] }

// Converses reports whether the API's prompt is a conversation.
func (a *API) Converses() bool { return a.textPart != "" }

var apis = []*API{Chat, Completions, Responses, Messages, CountTokens, Embeddings, Rerank}

// Route returns the API that is posted to at exactly this path, or nil.
func Route(path []byte) *API {
	for _, api := range apis {
		if string(path) == api.Path {
			return api
		}
	}
	return nil
}

// Guess returns the generating API that a body is most likely meant for.
func Guess(body []byte) *API {
	var r Request
	_ = r.Scan(Chat, body) // a body that can't be scanned is no better for another
	has := func(field Field) bool { return r.Value(field).Kind() != jsonscan.Null }
	switch {
	case has(FieldMessages) && (has(FieldSystem) || bytes.Contains(r.Value(FieldTools), []byte(`"input_schema"`))):
		return Messages
	case has(FieldMessages):
		return Chat
	case has(FieldPrompt) && !r.NamesTemplate():
		return Completions
	case has(FieldInput) || has(FieldInstructions) || has(FieldPrompt):
		return Responses
	}
	return Chat
}
