package peers

import (
	"encoding/binary"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/control/state"
)

// Update is what a gateway has done since its last one. Gateways of different releases
// meet during an upgrade, so its JSON may only gain fields.
type Update struct {
	// A receiver applies these three lists in this order.
	Assigned []Assignment `json:"taken,omitempty"`
	Begun    []uint64     `json:"begun,omitempty"` // the numbers of the assignments whose first token has come
	Released []Release    `json:"left,omitempty"`

	Arrivals    []Arrivals  `json:"arrivals,omitempty"`
	Downshifted []Downshift `json:"downshifted,omitempty"`
	Responses   []Response  `json:"responses,omitempty"`
	Seals       []Seal      `json:"seals,omitempty"`
	Control     state.Set   `json:"facts,omitzero"`

	// Waiting is not a change: it lists every class that is waiting at the gateway now.
	Waiting []Waiting `json:"waiting,omitempty"`

	// In an update that is Whole, Open has all of the gateway's assignments after the
	// changes above, and Control has all of its control state.
	Whole bool         `json:"whole,omitempty"`
	Open  []Assignment `json:"open,omitempty"`

	// Cache is sent only when a gateway that has just started asks for it.
	Cache *Cache `json:"cache,omitempty"`
}

// Assignment is a request on a replica.
type Assignment struct {
	Number   uint64 `json:"n"`
	Model    string `json:"model"`
	Replica  string `json:"replica"`
	Class    string `json:"class"`
	Tokens   int    `json:"tokens"`
	Cached   int    `json:"cached,omitempty"`
	Output   int    `json:"output,omitempty"` // a length in tokens that most such answers reach
	Streamed bool   `json:"streamed,omitempty"`
	Yields   bool   `json:"yields,omitempty"`
	Begun    bool   `json:"begun,omitempty"`
	Prefix   Blocks `json:"prefix,omitempty"`
}

// Release is the end of an Assignment.
type Release struct {
	Number    uint64        `json:"n"`
	Answered  bool          `json:"answered,omitempty"`
	Retracted bool          `json:"retracted,omitempty"` // the replica never got to the prompt
	Took      time.Duration `json:"took,omitempty"`
	Output    int           `json:"output,omitempty"`
	Pause     time.Duration `json:"pause,omitempty"` // how long the replica asked to be left alone
}

// Arrivals counts a class's requests for a model, whatever became of them.
type Arrivals struct {
	Model string `json:"model"`
	Class string `json:"class"`
	Count int    `json:"count"`
}

// Waiting is a class that has requests in a model's queue.
type Waiting struct {
	Model string `json:"model"`
	Class string `json:"class"`
	// These are set if the class is waiting for a free slot. Oldest is its longest wait,
	// and Starved is how long it has gone without being given one.
	Oldest  time.Duration `json:"oldest,omitempty"`
	Starved time.Duration `json:"starved,omitempty"`
}

// Downshift is a conversation that is to stay on a smaller model.
type Downshift struct {
	Model        string             `json:"model"`
	Conversation cache.Conversation `json:"conversation"`
	To           string             `json:"to"`
}

// Response says whose a stored response is, and where it is kept.
type Response struct {
	ID      string `json:"id"`
	Team    string `json:"team"`
	Model   string `json:"model"`
	Replica string `json:"replica"`
	Holdout bool   `json:"holdout,omitempty"`
	// Context is its length in tokens. A response is announced a second time once that is known.
	Context int64 `json:"context,omitempty"`
}

// Seal says which replica made a piece of encrypted or signed reasoning.
type Seal struct {
	Team    string `json:"team"`
	Hash    uint64 `json:"hash"`
	Replica string `json:"replica"`
}

// Cache lists the blocks that a replica should have cached, the most recently sent first.
type Cache struct {
	Replica string `json:"replica"`
	Blocks  Blocks `json:"blocks"`
}

// Blocks is a list of blocks, packed: each is its hash, and the growth of Tokens as a varint.
type Blocks []byte

// Pack returns the packed form of blocks whose Tokens never fall.
func Pack(blocks []cache.Block) Blocks {
	const usualSize = 10
	packed, tokens := make(Blocks, 0, usualSize*len(blocks)), 0
	for _, block := range blocks {
		packed = binary.LittleEndian.AppendUint64(packed, block.Hash)
		packed, tokens = binary.AppendUvarint(packed, uint64(block.Tokens-tokens)), block.Tokens
	}
	return packed
}

// Unpack returns the blocks, up to any damage.
func (b Blocks) Unpack() []cache.Block {
	const hashSize, longestBlock = 8, 1 << 30
	blocks, tokens := make([]cache.Block, 0, len(b)/(hashSize+1)), 0
	for len(b) > hashSize {
		more, size := binary.Uvarint(b[hashSize:])
		if size <= 0 || more > longestBlock {
			break
		}
		tokens += int(more)
		blocks, b = append(blocks, cache.Block{Hash: binary.LittleEndian.Uint64(b), Tokens: tokens}), b[hashSize+size:]
	}
	return blocks
}
