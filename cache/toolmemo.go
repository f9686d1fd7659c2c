package cache

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/sluice-gateway/sluice/internal/wire"
)

// toolMemoBytes bounds the memo. It holds some twenty thousand ordinary tools.
const toolMemoBytes = 16 << 20

// memoSeed is secret. With a known hash, a caller could craft a collision and
// put its own tool in another team's prompt.
var memoSeed = maphash.MakeSeed()

// toolMemo remembers each tool's ordered form, since agents send the same
// tools on every call and hashing one is many times quicker than sorting it.
type toolMemo struct {
	mu    sync.RWMutex
	tools map[toolKey][]byte
	bytes int
}

type toolKey struct {
	hash   uint64
	length int
}

// ordered returns the tool's text with its schema in order, or nil if it is in
// order already. The spans of the tool hold for the new text too.
func (m *toolMemo) ordered(tool *wire.Tool) []byte {
	if tool.Schema.Len() == 0 {
		return nil
	}
	key := toolKey{maphash.Bytes(memoSeed, tool.Text), len(tool.Text)}
	m.mu.RLock()
	ordered, known := m.tools[key]
	m.mu.RUnlock()
	if known {
		return ordered
	}
	ordered = slices.Clone(tool.Text)
	sortKeywords(tool.Schema.In(ordered))
	if bytes.Equal(ordered, tool.Text) {
		ordered = nil
	}
	m.remember(key, ordered)
	return ordered
}

func (m *toolMemo) remember(key toolKey, ordered []byte) {
	const overhead = 80
	size := len(ordered) + overhead
	if size > toolMemoBytes/64 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// Starting over is cheap, as the tools in use come straight back.
	if m.tools == nil || m.bytes+size > toolMemoBytes {
		m.tools, m.bytes = map[toolKey][]byte{}, 0
	}
	m.tools[key] = ordered
	m.bytes += size
}
