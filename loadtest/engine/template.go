package engine

import (
	"net/http"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sluice-gateway/sluice/loadtest/internal/prompt"
)

// LaterSystem is what the chat template does with a system message that is not the first message.
type LaterSystem = prompt.LaterSystem

// The values of Config.LaterSystem.
const (
	SystemInPlace = prompt.SystemInPlace
	SystemHoisted = prompt.SystemHoisted
	SystemRefused = prompt.SystemRefused
	SystemDropped = prompt.SystemDropped
)

// render applies the chat template. It gives the text of each token to spelt, unless that is nil.
func (m model) render(c prompt.Conversation, spelt func(prompt.Token, string)) ([]prompt.Token, error) {
	tokens, err := prompt.Template{ToolsFirst: m.cfg.ToolsFirst, LaterSystem: m.cfg.LaterSystem}.Spell(c, spelt)
	if err != nil {
		return nil, invalidf("The chat template failed: %v.", err)
	}
	return tokens, nil
}

// tokenizer serves vLLM's /tokenize and /detokenize. A token is a hash,
// so its text is known only while it is among those lately given out.
type tokenizer struct {
	*handlers

	vocabulary *lru.Cache[prompt.Token, string]
}

func newTokenizer(h *handlers) tokenizer {
	const vocabularySize = 1 << 17
	vocabulary, _ := lru.New[prompt.Token, string](vocabularySize) // fails only for a size below 1
	return tokenizer{h, vocabulary}
}

// remember copies the text, which would otherwise keep its whole prompt in memory.
func (t tokenizer) remember(token prompt.Token, text string) {
	t.vocabulary.Add(token, strings.Clone(text))
}

func (t tokenizer) tokenize(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		chatRequest

		Prompt *string `json:"prompt"`
	}
	if err := t.decode(w, r, nil, &req); err != nil {
		return err
	}
	err := t.model.checkModel(req.Model)
	var tokens []prompt.Token
	switch {
	case err != nil:
	case req.Prompt != nil:
		tokens = prompt.SpellText(*req.Prompt, t.remember)
	case len(req.Messages) > 0:
		tokens, err = t.model.render(req.conversation(), t.remember)
	default:
		err = schemaErrorf("The request has neither a prompt nor messages.")
	}
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, struct {
		Count         int            `json:"count"`
		ContextLength int            `json:"max_model_len"`
		Tokens        []prompt.Token `json:"tokens"`
	}{len(tokens), t.cfg.ContextLength, append([]prompt.Token{}, tokens...)})
	return nil
}

func (t tokenizer) detokenize(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Model  string         `json:"model"`
		Tokens []prompt.Token `json:"tokens"`
	}
	if err := t.decode(w, r, nil, &req); err != nil {
		return err
	}
	if err := t.model.checkModel(req.Model); err != nil {
		return err
	}
	var text strings.Builder
	for _, token := range req.Tokens {
		piece, known := t.vocabulary.Get(token)
		if !known {
			return invalidf("The token id %d is not one that /tokenize has lately given out.", token)
		}
		text.WriteString(piece)
	}
	writeJSON(w, http.StatusOK, struct {
		Prompt string `json:"prompt"`
	}{text.String()})
	return nil
}
