package engine

import (
	"encoding/json"
	"net/http"

	"github.com/sluice-gateway/sluice/loadtest/internal/prompt"
)

// messagesRequest is a request in Anthropic's Messages API.
type messagesRequest struct {
	common

	System   content `json:"system"`
	Messages []struct {
		Role    string  `json:"role"`
		Content content `json:"content"`
	} `json:"messages"`
	Tools []struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Parameters  json.RawMessage `json:"input_schema"`
	} `json:"tools"`
	ToolChoice toolChoice `json:"tool_choice"`
	MaxTokens  *int       `json:"max_tokens"`
}

func (req *messagesRequest) conversation() prompt.Conversation {
	var c prompt.Conversation
	if len(req.System) > 0 {
		c.Messages = append(c.Messages, req.System.message("system"))
	}
	for _, m := range req.Messages {
		c.Messages = append(c.Messages, m.Content.message(m.Role))
	}
	for _, tool := range req.Tools {
		c.Tools = append(c.Tools, prompt.Tool(tool))
	}
	return c
}

func (h *handlers) createMessage(w http.ResponseWriter, r *http.Request) error {
	var req messagesRequest
	if err := h.decode(w, r, nil, &req); err != nil {
		return err
	}
	if req.MaxTokens == nil {
		return schemaErrorf("max_tokens: Field required")
	}
	j, err := h.model.conversationJob(generation{common: req.common, maxTokens: req.MaxTokens}, req.conversation(), req.ToolChoice)
	if err != nil {
		return err
	}
	return h.runner.serve(w, r, j, messagesReply{choice: j.choices[0], hideCached: h.cfg.HideCachedTokens})
}

func (h *handlers) countTokens(w http.ResponseWriter, r *http.Request) error {
	var req messagesRequest
	if err := h.decode(w, r, nil, &req); err != nil {
		return err
	}
	if err := h.model.checkModel(req.Model); err != nil {
		return err
	}
	tokens, err := h.model.render(req.conversation(), nil)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, struct {
		InputTokens int `json:"input_tokens"`
	}{len(tokens)})
	return nil
}

type messageBody struct {
	ID           string         `json:"id"`
	Type         string         `json:"type"`
	Role         string         `json:"role"`
	Content      []messageBlock `json:"content"`
	Model        string         `json:"model"`
	StopReason   *string        `json:"stop_reason"`
	StopSequence null           `json:"stop_sequence"`
	Usage        messageUsage   `json:"usage"`
}

type messageBlock struct {
	Type  string          `json:"type"`
	Text  *string         `json:"text,omitempty"`
	ID    string          `json:"id,omitempty"`
	Name  string          `json:"name,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`
}

// messageUsage leaves cached tokens out of the input tokens, unlike OpenAI's.
type messageUsage struct {
	InputTokens  int `json:"input_tokens"`
	CachedTokens int `json:"cache_read_input_tokens,omitempty"`
	OutputTokens int `json:"output_tokens"`
}

type messageDelta struct {
	Type        string  `json:"type,omitempty"`
	Text        *string `json:"text,omitempty"`
	PartialJSON *string `json:"partial_json,omitempty"`
	StopReason  string  `json:"stop_reason,omitempty"`
}

type messageEvent struct {
	Type    string        `json:"type"`
	Message *messageBody  `json:"message,omitempty"`
	Index   *int          `json:"index,omitempty"`
	Block   *messageBlock `json:"content_block,omitempty"`
	Delta   *messageDelta `json:"delta,omitempty"`
	Usage   *messageUsage `json:"usage,omitempty"`
}

func (ev messageEvent) writeTo(out *events) { out.named(ev.Type, ev) }

type messagesReply struct {
	choice     *choice
	hideCached bool
}

func (r messagesReply) whole() any {
	body := r.body(len(r.choice.answer.Pieces))
	body.Content, body.StopReason = []messageBlock{r.block(r.choice.answer.String())}, new(r.stopReason())
	return body
}

// begin writes nothing: message_start holds the cache hit, so it waits for prefill.
func (messagesReply) begin(*events) {}

func (r messagesReply) token(out *events, c *choice, i int) {
	if i == 0 {
		messageEvent{Type: "message_start", Message: new(r.body(0))}.writeTo(out)
		messageEvent{Type: "content_block_start", Index: new(0), Block: new(r.block(""))}.writeTo(out)
	}
	delta := messageDelta{Type: "text_delta", Text: &c.answer.Pieces[i]}
	if c.answer.Tool != "" {
		delta = messageDelta{Type: "input_json_delta", PartialJSON: &c.answer.Pieces[i]}
	}
	messageEvent{Type: "content_block_delta", Index: new(0), Delta: &delta}.writeTo(out)
}

func (r messagesReply) end(out *events) {
	total := r.usage(len(r.choice.answer.Pieces))
	messageEvent{Type: "content_block_stop", Index: new(0)}.writeTo(out)
	messageEvent{Type: "message_delta", Delta: &messageDelta{StopReason: r.stopReason()}, Usage: &total}.writeTo(out)
	messageEvent{Type: "message_stop"}.writeTo(out)
}

func (messagesReply) fail(out *events, err *apiError) { out.named("error", err.forMessages()) }

// body returns the message, less its content, as it stands after n tokens.
func (r messagesReply) body(n int) messageBody {
	j := r.choice.job
	return messageBody{
		ID: "msg_" + j.id, Type: "message", Role: "assistant", Content: []messageBlock{}, Model: j.model, Usage: r.usage(n),
	}
}

func (r messagesReply) block(text string) messageBlock {
	tool := r.choice.answer.Tool
	if tool == "" {
		return messageBlock{Type: "text", Text: &text}
	}
	if !json.Valid([]byte(text)) {
		text = "{}" // not begun, or cut short by max_tokens
	}
	return messageBlock{Type: "tool_use", ID: "toolu_" + r.choice.job.id, Name: tool, Input: json.RawMessage(text)}
}

func (r messagesReply) usage(n int) messageUsage {
	t := r.choice.counts(n)
	if r.hideCached {
		t.cached = 0
	}
	return messageUsage{InputTokens: t.prompt - t.cached, CachedTokens: t.cached, OutputTokens: t.output}
}

func (r messagesReply) stopReason() string {
	switch {
	case r.choice.truncated:
		return "max_tokens"
	case r.choice.answer.Tool != "":
		return "tool_use"
	default:
		return "end_turn"
	}
}
