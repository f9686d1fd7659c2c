package cache

import (
	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/cache/internal/hashing"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// chain builds a Fingerprint, one message or tool at a time.
//
// Blocks are cut by the text's canonical length, so that every spelling of a prompt has
// the same ones. Tokens are estimated from the body's own bytes, as the rates were learned from those.
type chain struct {
	*Fingerprint
	rates    TokenRates
	digester digester

	before       uint64 // the hash of the finished items
	item         uint64 // the hash of the present item so far
	length       int    // the length of the canonical text so far
	itemAt       int    // what length was at the start of the present item
	cutAt        int    // what length was at the end of the last block
	bytes, media int    // how much of the body's text and media has been taken in

	// An item's text is hashed in pieces whose sizes depend only on the item, so that its own hash is the same in any place.
	piece     xxhash.Digest
	pieceLeft int // the bytes that the open piece still lacks; 0 if none is open
}

func (c *chain) tokens() int { return int(float64(c.bytes)*c.rates.PerByte) + c.media*c.rates.PerMedia }

func (c *chain) cut() {
	c.cutAt = c.length
	c.Blocks = append(c.Blocks, Block{hashing.Mix(c.before, c.item), c.tokens()})
}

// cutAnyRest ends a block here, unless one has just ended.
func (c *chain) cutAnyRest() {
	c.closePiece()
	if c.length > c.cutAt {
		c.cut()
	}
}

func blockSize(after int) int { return max(shortestBlock, after/blockFraction) }

func (c *chain) blockIsFull() bool { return c.length-c.cutAt >= blockSize(c.cutAt) }

// endItem ends a block where a message or tool ends, which is where prompts
// most often diverge. The item started so many bytes into the body's text, and has this size there.
func (c *chain) endItem(role wire.Role, start, size int) {
	c.closePiece()
	c.length++ // even an empty item has a length
	c.bytes = start + size
	for i := len(c.Blocks) - 1; i >= 0 && c.Blocks[i].Tokens > c.tokens(); i-- {
		c.Blocks[i].Tokens = c.tokens() // some of what was counted as text has turned out to be media
	}
	if len(c.Blocks) < mostShortBlocks || c.blockIsFull() {
		c.cut()
	}
	c.Items = append(c.Items, Item{Hash: c.item, End: c.tokens(), Bytes: int32(size), Role: role})
	c.before, c.item, c.itemAt = hashing.Mix(c.before, c.item), 0, c.length
}

func (c *chain) addMessage(m *wire.Message) {
	start := c.bytes
	c.item = hashing.Mix(c.item, uint64(m.Role))
	if list := m.List(); list != nil {
		c.addList(list)
	} else {
		c.addContent(m)
		c.addHash(c.digester.besideContent(m), m)
	}
	c.media += m.Media
	c.endItem(m.Role, start, m.TextBytes())
}

// addContent puts a line break between text parts, as engines do.
func (c *chain) addContent(m *wire.Message) {
	if m.Content.Kind() == jsonscan.String {
		c.addText(m.Content.Escaped())
		return
	}
	if m.Content.Kind() != jsonscan.Array {
		c.addHash(c.digester.value(m.Content), m)
		return
	}
	s, afterText := jsonscan.New(m.Content), false
	for parts := s.Array(); parts.Next(); {
		text, hash := c.digester.part(&s)
		if afterText && hash == 0 {
			c.addText(lineBreak)
		}
		c.addText(text)
		c.addHash(hash, m)
		afterText = hash == 0
	}
}

// addList takes in texts, token ids, or the messages that were too many to tell apart.
func (c *chain) addList(list []byte) {
	for first := true; len(list) > 0; {
		var syntax, escaped []byte
		syntax, escaped, list = jsonscan.NextCompact(list)
		if !first || string(syntax) != `"` { // a list of one text is that text
			c.addText(syntax)
		}
		c.addText(escaped)
		first = first && len(syntax) == 0
	}
}

// addHash takes in what the digester has just made of a piece of the message, unless that is nothing.
func (c *chain) addHash(hash uint64, of *wire.Message) {
	hashed := c.digester.bytes
	c.digester.bytes = 0
	if hash == 0 {
		return
	}
	c.closePiece()
	c.item = hashing.Mix(c.item, hash)
	if of.Media == 0 {
		c.length, c.bytes = c.length+hashed, c.bytes+hashed
	}
}

func (c *chain) addText(escaped []byte) {
	for len(escaped) > 0 {
		text, rest := jsonscan.NextCanonical(escaped, c.digester.scratch[:])
		c.bytes += len(escaped) - len(rest) - len(text)
		c.addCanonical(text)
		escaped = rest
	}
}

func (c *chain) addCanonical(text []byte) {
	for len(text) > 0 {
		if c.pieceLeft == 0 {
			if c.length > c.itemAt && c.blockIsFull() {
				c.cut()
			}
			c.pieceLeft = blockSize(c.length - c.itemAt)
			c.piece.Reset()
		}
		n := min(len(text), c.pieceLeft)
		_, _ = c.piece.Write(text[:n]) // a Digest takes all
		c.length, c.bytes, text = c.length+n, c.bytes+n, text[n:]
		if n == c.pieceLeft {
			c.closePiece()
		} else {
			c.pieceLeft -= n
		}
	}
}

func (c *chain) closePiece() {
	if c.pieceLeft > 0 {
		c.item, c.pieceLeft = hashing.Mix(c.item, c.piece.Sum64()), 0
	}
}

// usualToolLength stands for each tool's canonical length, which only sets the size of later blocks.
const usualToolLength = 512

func (c *chain) addTool(t *wire.Tool) {
	c.item = t.Hash
	if c.item == 0 {
		c.item = hashTool(t.Text)
	}
	c.length += usualToolLength
	c.endItem(wire.RoleOther, c.bytes, len(t.Text))
}
