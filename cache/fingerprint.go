package cache

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"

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

	model, salt, settings uint64
	items                 []item // the system messages, the tools, then the turns
	systemEnd, toolsEnd   int    // in items
	ownBlocks             int    // those before any text that the gateway appended
}

// item is one message or tool.
type item struct {
	hash  uint64 // of itself alone, wherever it stands
	end   int    // the estimated tokens of the prompt up to its end
	bytes int32
	role  wire.Role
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
	return mix(f.model, hashItems(f.items[:min(f.toolsEnd+1, len(f.items))]))
}

// tokensBefore returns the estimated tokens of the first n items.
func (f *Fingerprint) tokensBefore(n int) int {
	if n == 0 {
		return 0
	}
	return f.items[n-1].end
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
	*f = Fingerprint{Blocks: f.Blocks[:0], items: f.items[:0], model: xxhash.Sum64String(scope.Model), salt: d.value(r.Value(wire.FieldCacheSalt))}
	for _, field := range templateArguments {
		f.settings = mix(f.settings, d.value(r.Value(field)))
	}
	var documents uint64
	if r.API == wire.Chat {
		documents = d.value(r.Value(wire.FieldDocuments))
	}
	f.settings = mix(f.settings, documents)
	c := chain{Fingerprint: f, rates: rates, before: mix(mix(mix(f.model, xxhash.Sum64String(scope.Team)), f.salt), f.settings)}

	messages, system := r.Prompt.Messages, len(r.Prompt.System())
	for i := range system {
		c.addMessage(&messages[i])
	}
	f.systemEnd = len(f.items)
	for i := range r.Prompt.Tools {
		c.addTool(&r.Prompt.Tools[i])
	}
	f.toolsEnd = len(f.items)
	for i := system; i < len(messages); i++ {
		c.addMessage(&messages[i])
	}
	c.cutAnyRest()
	f.ownBlocks = len(f.Blocks)
	c.addText(r.Prompt.Appended)
	c.cutAnyRest()
}

func hashOf(text []byte) uint64 {
	if len(text) == 0 {
		return 0
	}
	return xxhash.Sum64(text)
}

func mix(hash, value uint64) uint64 {
	const odd = 0x9E3779B97F4A7C15
	return (bits.RotateLeft64(hash, 29)^value)*odd + 1
}
