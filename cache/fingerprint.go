package cache

import (
	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/cache/internal/hashing"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	// A block is at least this long, and a fraction of all that comes before it.
	// So a match is found to within a few percent, and a 10 MB prompt has some 260 blocks.
	shortestBlock = 256
	blockFraction = 32

	// Past this many blocks, short messages and tools share one.
	mostShortBlocks = 1024
)

// Block names a prefix of a prompt.
type Block struct {
	Hash   uint64 // of the prompt up to the block's end
	Tokens int    // estimated, up to the block's end
}

// Fingerprint is a chain of hashes over what an engine renders of a request. Two
// prompts share a Block when they are equal up to its end, however their JSON is spelt.
type Fingerprint struct {
	Blocks []Block
	// OwnBlocks is how many of Blocks come before any text that the gateway added for this turn alone.
	OwnBlocks int

	// These hash the model's name, the client's cache_salt and the chat template's arguments.
	Model, Salt, Settings uint64
	// Items has the system messages, then the tools from SystemEnd, then the turns from ToolsEnd.
	Items               []Item
	SystemEnd, ToolsEnd int
}

// Item is one message or tool.
type Item struct {
	Hash  uint64 // the same wherever the item stands
	End   int    // the estimated tokens of the prompt up to the item's end
	Bytes int32
	Role  wire.Role
}

// Tokens returns the estimated length of the prompt.
func (f *Fingerprint) Tokens() int {
	if len(f.Blocks) == 0 {
		return 0
	}
	return f.Blocks[len(f.Blocks)-1].Tokens
}

// Opening names the prompt through its first turn, and so is the same for later turns.
func (f *Fingerprint) Opening() uint64 {
	return hashing.Mix(f.Model, HashItems(f.Items[:min(f.ToolsEnd+1, len(f.Items))]))
}

// TokensBefore returns the estimated tokens of the first n items.
func (f *Fingerprint) TokensBefore(n int) int {
	if n == 0 {
		return 0
	}
	return f.Items[n-1].End
}

// TokenRates turns a prompt's size into an estimate of its tokens.
type TokenRates struct {
	PerByte  float64
	PerMedia int
}

// Scope is whose cache a prompt can hit in.
type Scope struct {
	Model string
	Team  string // empty if the teams share one
}

// templateArguments reach the chat template, and can change the prompt from its start.
var templateArguments = [...]wire.Field{
	wire.FieldChatTemplateKwargs, wire.FieldReasoningEffort, wire.FieldPreviousResponseID, wire.FieldConversation,
}

// Take fingerprints a request in the order of most chat templates: the system
// text, the tools, then the conversation.
func (f *Fingerprint) Take(r *wire.Request, scope Scope, rates TokenRates) {
	var d digester
	*f = Fingerprint{Blocks: f.Blocks[:0], Items: f.Items[:0], Model: xxhash.Sum64String(scope.Model), Salt: d.value(r.Value(wire.FieldCacheSalt))}
	for _, field := range templateArguments {
		f.Settings = hashing.Mix(f.Settings, d.value(r.Value(field)))
	}
	var documents uint64
	if r.Dialect == wire.Chat {
		documents = d.value(r.Value(wire.FieldDocuments))
	}
	f.Settings = hashing.Mix(f.Settings, documents)
	c := chain{Fingerprint: f, rates: rates, before: hashing.Mix(hashing.Mix(hashing.Mix(f.Model, xxhash.Sum64String(scope.Team)), f.Salt), f.Settings)}

	messages, system := r.Prompt.Messages, len(r.Prompt.System())
	for i := range system {
		c.addMessage(&messages[i])
	}
	f.SystemEnd = len(f.Items)
	for i := range r.Prompt.Tools {
		c.addTool(&r.Prompt.Tools[i])
	}
	f.ToolsEnd = len(f.Items)
	added, last := &r.Prompt.Added, len(messages)-1
	if len(added.Early) > 0 {
		c.addText(added.Early)
		c.closePiece()
	}
	for i := system; i <= last; i++ {
		if i == last && len(added.BeforeLast) > 0 {
			c.cutAnyRest()
			f.OwnBlocks = len(f.Blocks)
			c.addText(added.BeforeLast)
		}
		c.addMessage(&messages[i])
	}
	c.cutAnyRest()
	if len(added.BeforeLast) == 0 {
		f.OwnBlocks = len(f.Blocks)
	}
	c.addText(added.AfterLast)
	c.cutAnyRest()
}

// HashItems names a run of items, in their order.
func HashItems(items []Item) (hash uint64) {
	for _, it := range items {
		hash = hashing.Mix(hash, it.Hash)
	}
	return hash
}
