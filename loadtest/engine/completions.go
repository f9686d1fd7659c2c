package engine

import "net/http"

// defaultCompletionTokens is the API's own default for max_tokens.
const defaultCompletionTokens = 16

type completionRequest struct {
	common

	Prompt    inputs `json:"prompt"`
	N         *int   `json:"n"`
	MaxTokens *int   `json:"max_tokens"`
}

func (h *handlers) complete(w http.ResponseWriter, r *http.Request) error {
	req := completionRequest{MaxTokens: new(defaultCompletionTokens)}
	if err := h.decode(w, r, trtCompletionSchema, &req); err != nil {
		return err
	}
	j, err := h.model.newJob(generation{common: req.common, prompts: req.Prompt, n: req.N, maxTokens: req.MaxTokens})
	if err != nil {
		return err
	}
	return h.runner.serve(w, r, j, completionReply{chunker{
		job:   j,
		head:  heading{ID: "cmpl-" + j.id, Object: "text_completion", Created: j.created, Model: j.model},
		usage: newUsageStyle(h.cfg, req.StreamOptions),
	}})
}

// heading opens every body and chunk of chat and completions.
type heading struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	Model   string `json:"model"`
}

type completion[Choice any] struct {
	heading

	Choices []Choice `json:"choices"`
	Usage   usage    `json:"usage"`
}

type chunk[Choice any] struct {
	heading

	Choices []Choice    `json:"choices"`
	Usage   *chunkUsage `json:"usage,omitempty"`
}

// chunker is what the streams of chat and completions have in common.
type chunker struct {
	job   *job
	head  heading
	usage usageStyle
}

// begin writes nothing: only the headers go out before prefill.
func (chunker) begin(*events) {}

func (k chunker) end(out *events) {
	if k.usage.final {
		out.data(chunk[null]{k.head, []null{}, new(chunkUsage(k.usage.of(k.job.counts())))})
	}
	out.done()
}

func (chunker) fail(out *events, err *apiError) {
	out.data(err.nested())
	out.done()
}

// finishReason says why a choice ended, or nil if n tokens are not all of it.
func finishReason(c *choice, n int) *string {
	switch {
	case n < len(c.answer.Pieces):
		return nil
	case c.truncated:
		return new("length")
	case c.answer.Tool != "":
		return new("tool_calls")
	default:
		return new("stop")
	}
}

type completionChoice struct {
	Index        int     `json:"index"`
	Text         string  `json:"text"`
	Logprobs     null    `json:"logprobs"`
	FinishReason *string `json:"finish_reason"`
	StopReason   null    `json:"stop_reason"`
}

type completionReply struct{ chunker }

func (r completionReply) whole() any {
	body := completion[completionChoice]{heading: r.head, Usage: r.usage.of(r.job.counts())}
	for _, c := range r.job.choices {
		body.Choices = append(body.Choices,
			completionChoice{Index: c.index, Text: c.answer.String(), FinishReason: finishReason(c, len(c.answer.Pieces))})
	}
	return body
}

func (r completionReply) token(out *events, c *choice, i int) {
	delta := completionChoice{Index: c.index, Text: c.answer.Pieces[i], FinishReason: finishReason(c, i+1)}
	out.data(chunk[completionChoice]{r.head, []completionChoice{delta}, r.usage.running(c, i+1)})
}
