package peers

import (
	"encoding/binary"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/policy"
)

// News is one batch of what a gateway has done. Gateways of different releases
// meet during an upgrade, so its JSON may only gain fields.
type News struct {
	// These have happened since the last batch, and in this order.
	Taken []Seat   `json:"taken,omitempty"`
	Begun []uint64 `json:"begun,omitempty"` // seats whose first token has come
	Left  []Left   `json:"left,omitempty"`

	Arrivals    []Arrivals  `json:"arrivals,omitempty"`
	Downshifted []Downshift `json:"downshifted,omitempty"`
	Responses   []Response  `json:"responses,omitempty"`
	Seals       []Seal      `json:"seals,omitempty"`
	Facts       Facts       `json:"facts,omitzero"`

	// Waiting is all that waits at the gateway now.
	Waiting []Waiting `json:"waiting,omitempty"`

	// Open is all of its seats after those changes. It is set, and Facts has them all, only in a batch that is Whole.
	Whole bool   `json:"whole,omitempty"`
	Open  []Seat `json:"open,omitempty"`

	// Cache is for a gateway that has just started.
	Cache *Cache `json:"cache,omitempty"`
}

// Seat is a request on a replica.
type Seat struct {
	Number   uint64 `json:"n"`
	Model    string `json:"model"`
	Replica  string `json:"replica"`
	Class    string `json:"class"`
	Tokens   int    `json:"tokens"`
	Cached   int    `json:"cached,omitempty"`
	Output   int    `json:"output,omitempty"` // a length that most such answers reach
	Streamed bool   `json:"streamed,omitempty"`
	Yields   bool   `json:"yields,omitempty"`
	Begun    bool   `json:"begun,omitempty"`
	Prefix   Blocks `json:"prefix,omitempty"`
}

// Left is the end of a Seat.
type Left struct {
	Number    uint64        `json:"n"`
	Answered  bool          `json:"answered,omitempty"`
	Retracted bool          `json:"retracted,omitempty"` // the replica never got to the prompt
	Took      time.Duration `json:"took,omitempty"`
	Output    int           `json:"output,omitempty"`
	Pause     time.Duration `json:"pause,omitempty"` // that the replica asked for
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
	// If what it waits for is a request's end, Oldest is its longest wait, and Starved how long it has had no turn.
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
	// Context is its tokens. A response is told of again once they are known.
	Context int64 `json:"context,omitempty"`
}

// Seal says which replica made a piece of encrypted or signed reasoning.
type Seal struct {
	Team    string `json:"team"`
	Hash    uint64 `json:"hash"`
	Replica string `json:"replica"`
}

// Facts are what all gateways must agree on, and keep. Each kind has a rule for
// which of two versions stands, so they may arrive in any order and any number of times.
type Facts struct {
	Keys   []policy.Key         `json:"keys,omitempty"`
	Orders []policy.Order       `json:"orders,omitempty"`
	Rules  []cache.VolatileLine `json:"rules,omitempty"`
	Drains []policy.Drain       `json:"drains,omitempty"`
	Salt   *ledger.Secret       `json:"salt,omitempty"`
	// AllKeys says that Keys lacks none that the ledger has.
	AllKeys bool `json:"all_keys,omitempty"`
}

// Add appends more facts.
func (f *Facts) Add(more Facts) {
	f.Keys, f.Orders = append(f.Keys, more.Keys...), append(f.Orders, more.Orders...)
	f.Rules, f.Drains = append(f.Rules, more.Rules...), append(f.Drains, more.Drains...)
}

// Cache is what a replica should hold, the most recently sent first.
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
