package gateway

import (
	"cmp"

	"github.com/sluice-gateway/sluice/meter"
)

// storedConversation names a conversation that a provider keeps.
type storedConversation struct{ team, id string }

// contextAfter returns the tokens that a call which continues this one starts with. Reasoning is not carried over.
func contextAfter(t *meter.Tokens) int64 {
	return cmp.Or(t.LongestPass, t.Prompt) + t.Output - t.Reasoning
}

// note adds a response, or the length of one that is known. An id stays with its first owner.
func (x *responseIndex) note(id string, home responseHome) {
	known, taken, _ := x.recent.PeekOrAdd(id, home)
	if taken && known.team == home.team && known.backend == home.backend && home.context > known.context {
		known.context = home.context
		x.recent.Add(id, known)
	}
}

// rememberContext keeps the length of what the backend has stored, for the
// estimate of a call that continues it and is cut short.
func (x *exchange) rememberContext() {
	r, index := &x.record, x.g.responses
	if r.ResponseID != "" {
		home := responseHome{team: r.Team, model: r.Model, backend: r.Backend, holdout: r.Holdout, context: contextAfter(&r.Tokens)}
		index.note(r.ResponseID, home)
		x.g.desk.announceResponse(r.ResponseID, home)
	}
	if id := x.prompt.Conversation; id != "" && r.Result == meter.Answered {
		index.conversations.Add(storedConversation{r.Team, id}, contextAfter(&r.Tokens))
	}
}

func (x *exchange) recallConversation() {
	if id := x.prompt.Conversation; id != "" {
		x.prompt.StoredContext, _ = x.g.responses.conversations.Get(storedConversation{x.record.Team, id})
	}
}
