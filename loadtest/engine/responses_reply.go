package engine

type responseBody struct {
	ID         string           `json:"id"`
	CreatedAt  int64            `json:"created_at"`
	Error      *responseError   `json:"error"`
	Incomplete *incompleteCause `json:"incomplete_details"`
	Model      string           `json:"model"`
	Object     string           `json:"object"`
	Output     []outputItem     `json:"output"`
	PreviousID *string          `json:"previous_response_id"`
	Status     string           `json:"status"`
	Usage      *responseUsage   `json:"usage"`
}

type responseError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

type incompleteCause struct {
	Reason string `json:"reason"`
}

type responseUsage struct {
	InputTokens   int          `json:"input_tokens"`
	InputDetails  cachedTokens `json:"input_tokens_details"`
	OutputTokens  int          `json:"output_tokens"`
	OutputDetails struct {
		ReasoningTokens int `json:"reasoning_tokens"`
	} `json:"output_tokens_details"`
	TotalTokens int `json:"total_tokens"`
}

// outputItem is a message or a function call.
type outputItem struct {
	ID        string       `json:"id"`
	Content   []outputText `json:"content,omitzero"`
	Role      string       `json:"role,omitempty"`
	CallID    string       `json:"call_id,omitempty"`
	Name      string       `json:"name,omitempty"`
	Arguments *string      `json:"arguments,omitempty"`
	Status    string       `json:"status"`
	Type      string       `json:"type"`
}

type outputText struct {
	Annotations emptyList `json:"annotations"`
	Text        string    `json:"text"`
	Type        string    `json:"type"`
}

func newOutputText(text string) outputText { return outputText{Text: text, Type: "output_text"} }

// responseEvent has its type last, as vLLM's has.
type responseEvent struct {
	Response     *responseBody `json:"response,omitempty"`
	Item         *outputItem   `json:"item,omitempty"`
	Part         *outputText   `json:"part,omitempty"`
	Delta        *string       `json:"delta,omitempty"`
	Text         *string       `json:"text,omitempty"`
	Arguments    *string       `json:"arguments,omitempty"`
	ItemID       string        `json:"item_id,omitempty"`
	ContentIndex *int          `json:"content_index,omitempty"`
	OutputIndex  *int          `json:"output_index,omitempty"`
	Sequence     int           `json:"sequence_number"`
	Type         string        `json:"type"`
}

type responsesReply struct {
	choice     *choice
	previousID *string
	hideCached bool
	finished   func(responseBody) // called before the client can see the end
	sequence   int
}

func (r *responsesReply) whole() any { return r.finish() }

func (r *responsesReply) begin(out *events) {
	body := r.body("in_progress")
	r.emit(out, "created", responseEvent{Response: &body})
	r.emit(out, "in_progress", responseEvent{Response: &body})
}

func (r *responsesReply) token(out *events, c *choice, i int) {
	if i == 0 {
		r.emit(out, "output_item.added", responseEvent{Item: new(r.item("in_progress", ""))})
	}
	if c.answer.Tool != "" {
		r.emit(out, "function_call_arguments.delta", responseEvent{Delta: &c.answer.Pieces[i]})
		return
	}
	if i == 0 {
		r.emit(out, "content_part.added", responseEvent{Part: new(newOutputText(""))})
	}
	r.emit(out, "output_text.delta", responseEvent{Delta: &c.answer.Pieces[i]})
}

// end closes with response.completed even when the limit was reached, and with
// no [DONE], as vLLM does.
func (r *responsesReply) end(out *events) {
	text, body := r.choice.answer.String(), r.finish()
	if r.choice.answer.Tool != "" {
		r.emit(out, "function_call_arguments.done", responseEvent{Arguments: &text})
	} else {
		r.emit(out, "output_text.done", responseEvent{Text: &text})
		r.emit(out, "content_part.done", responseEvent{Part: new(newOutputText(text))})
	}
	r.emit(out, "output_item.done", responseEvent{Item: &body.Output[0]})
	r.emit(out, "completed", responseEvent{Response: &body})
}

func (r *responsesReply) fail(out *events, err *apiError) {
	body := r.body("failed")
	body.Error = &responseError{Code: "server_error", Message: err.message}
	r.emit(out, "failed", responseEvent{Response: &body})
}

// emit numbers an event and says which part of the output it is about.
func (r *responsesReply) emit(out *events, kind string, ev responseEvent) {
	if ev.Response == nil {
		ev.OutputIndex = new(0)
	}
	if ev.Response == nil && ev.Item == nil {
		ev.ItemID = r.itemID()
		if r.choice.answer.Tool == "" {
			ev.ContentIndex = new(0)
		}
	}
	ev.Type, ev.Sequence = "response."+kind, r.sequence
	r.sequence++
	out.named(ev.Type, ev)
}

func (r *responsesReply) body(status string) responseBody {
	j := r.choice.job
	return responseBody{
		ID: "resp_" + j.id, CreatedAt: j.created, Model: j.model, Object: "response",
		Output: []outputItem{}, PreviousID: r.previousID, Status: status,
	}
}

func (r *responsesReply) finish() responseBody {
	body := r.body("completed")
	if r.choice.truncated {
		body.Status, body.Incomplete = "incomplete", &incompleteCause{"max_output_tokens"}
	}
	body.Output = []outputItem{r.item(body.Status, r.choice.answer.String())}

	t := r.choice.job.counts()
	body.Usage = &responseUsage{InputTokens: t.prompt, OutputTokens: t.output, TotalTokens: t.prompt + t.output}
	if !r.hideCached {
		body.Usage.InputDetails.CachedTokens = t.cached
	}
	r.finished(body)
	return body
}

func (r *responsesReply) itemID() string { return "item_" + r.choice.job.id }

func (r *responsesReply) item(status, text string) outputItem {
	item := outputItem{ID: r.itemID(), Status: status}
	if tool := r.choice.answer.Tool; tool != "" {
		item.Type, item.CallID, item.Name, item.Arguments = "function_call", "call_"+r.choice.job.id, tool, &text
		return item
	}
	item.Type, item.Role, item.Content = "message", "assistant", []outputText{}
	if text != "" {
		item.Content = append(item.Content, newOutputText(text))
	}
	return item
}
