package cache

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/cache/internal/hashing"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// Conversation names the calls that belong together.
type Conversation uint64

// ConversationOf names a team's task, or without one the end user and the first
// user message. It leaves out the system text and the tools, so that it stays
// the same when they are untidy.
func ConversationOf(r *wire.Request, team, task string) Conversation {
	hash := hashing.Mix(xxhash.Sum64String(team), xxhash.Sum64String(task))
	if task != "" {
		return Conversation(hash)
	}
	hash = hashing.Mix(hash, xxhash.Sum64String(r.User()))
	messages := r.Prompt.Messages
	first := slices.IndexFunc(messages, func(m wire.Message) bool { return m.Role == wire.RoleUser })
	if first < 0 {
		return Conversation(hashing.Mix(hash, hashing.Of(r.Value(wire.FieldPrompt))))
	}
	hash = mixEnds(hash, messages[first].Before)
	for part := range messages[first].Parts() {
		// Only the text counts, since clients move cache_control from turn to turn.
		if part.Text.Len() > 0 {
			hash = mixEnds(hash, part.Escaped())
		} else {
			hash = mixEnds(hash, part.JSON)
		}
	}
	return Conversation(hash)
}

// mixEnds takes in both ends of a text, which tell a long one from others well enough.
func mixEnds(hash uint64, text []byte) uint64 {
	const enough = 2 << 10
	return hashing.Mix(hashing.Mix(hash, hashing.Of(text[:min(len(text), enough)])), hashing.Of(text[max(len(text)-enough, 0):]))
}

// Within reports whether the conversation is one of a share of them all. A
// larger share has all those of a smaller one.
func (c Conversation) Within(share float64) bool {
	return float64(hashing.Mix(uint64(c), 0)>>11) < share*(1<<53)
}
