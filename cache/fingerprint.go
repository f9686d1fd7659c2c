package cache

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	// A block is at least this long, and a fraction of all that comes before it.
	// So a match is found to within 3%, and a 10 MB prompt has some 260 blocks.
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

// Fingerprint is a chain of hashes over everything that shapes a prompt. Two
// prompts share a Block exactly when they are equal up to its end.
type Fingerprint struct {
	Blocks []Block
	// Conversation is the same for every turn of a conversation: it names the
	// prompt through the first user message.
	Conversation uint64
}

// Tokens returns the estimated length of the prompt.
func (f *Fingerprint) Tokens() int {
	if len(f.Blocks) == 0 {
		return 0
	}
	return f.Blocks[len(f.Blocks)-1].Tokens
}

// TokenRates turns a prompt's size into an estimate of its tokens.
type TokenRates struct {
	PerByte  float64
	PerMedia int
}

// templateArguments reach the chat template, and can change the prompt from its start.
var templateArguments = [...]wire.Field{
	wire.FieldCacheSalt, wire.FieldChatTemplateKwargs, wire.FieldReasoningEffort,
	wire.FieldPreviousResponseID, wire.FieldConversation,
}

// Take fingerprints a request to the model, in the order of most chat
// templates: the system text, the tools, then the conversation.
func (f *Fingerprint) Take(r *wire.Request, model string, rates TokenRates) {
	c := chain{blocks: f.Blocks[:0], rates: rates, hash: xxhash.Sum64String(model)}
	for _, field := range templateArguments {
		c.absorb(r.Value(field))
	}
	if r.API == wire.Chat {
		c.absorb(r.Value(wire.FieldDocuments))
	}
	messages := r.Prompt.Messages
	for len(messages) > 0 && messages[0].Role == wire.RoleSystem {
		c.addMessage(&messages[0])
		messages = messages[1:]
	}
	for i := range r.Prompt.Tools {
		c.addTool(&r.Prompt.Tools[i])
	}
	f.Conversation = 0
	for i := range messages {
		c.addMessage(&messages[i])
		if f.Conversation == 0 && messages[i].Role == wire.RoleUser {
			f.Conversation = c.hash
		}
	}
	if c.bytes > c.cutAt {
		c.cut()
	}
	if f.Conversation == 0 {
		f.Conversation = c.hash
	}
	f.Blocks = c.blocks
}

type chain struct {
	blocks       []Block
	rates        TokenRates
	hash         uint64
	bytes, media int
	cutAt        int // bytes at the end of the last block
}

func (c *chain) absorb(text []byte) {
	if len(text) == 0 {
		c.mix(0)
		return
	}
	c.mix(xxhash.Sum64(text))
}

func (c *chain) mix(value uint64) {
	const odd = 0x9E3779B97F4A7C15
	c.hash = (bits.RotateLeft64(c.hash, 29)^value)*odd + 1
}

func (c *chain) cut() {
	c.cutAt = c.bytes
	c.blocks = append(c.blocks, Block{c.hash, int(float64(c.bytes)*c.rates.PerByte) + c.media*c.rates.PerMedia})
}

func (c *chain) blockSize() int { return max(shortestBlock, c.bytes/blockFraction) }

// endItem ends a block where a message or tool ends, which is where prompts
// most often part.
func (c *chain) endItem() {
	if len(c.blocks) < mostShortBlocks || c.bytes-c.cutAt >= c.blockSize() {
		c.cut()
	}
}

func (c *chain) addMessage(m *wire.Message) {
	c.mix(uint64(m.Role))
	if m.Media > 0 {
		c.absorb(m.Before)
		c.absorb(m.Content)
		c.absorb(m.After)
		c.bytes += m.TextBytes()
		c.media += m.Media
	} else {
		c.addText(m.Before)
		c.addText(m.Content)
		c.addText(m.After)
	}
	c.endItem()
}

func (c *chain) addText(text []byte) {
	for len(text) > 0 {
		n := min(len(text), c.blockSize())
		c.absorb(text[:n])
		c.bytes += n
		if text = text[n:]; len(text) > 0 {
			c.cut()
		}
	}
}

// addTool leaves out the order of the definition's own keys, as engines do.
func (c *chain) addTool(t *wire.Tool) {
	if t.Name.Len() == 0 {
		c.absorb(t.Text)
	} else {
		c.absorb(t.Name.In(t.Text))
		c.absorb(t.Description.In(t.Text))
		c.absorb(t.Schema.In(t.Text))
	}
	c.bytes += len(t.Text)
	c.endItem()
}
