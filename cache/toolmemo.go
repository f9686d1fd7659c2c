package cache

import (
	"hash/maphash"

	"github.com/sluice-gateway/sluice/internal/fairmap"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// toolMemoBytes bounds each half of the memo, for all teams. That is some ten thousand ordinary tools.
const toolMemoBytes = 8 << 20

// memoSeed is secret. With a known hash, a caller could craft a collision and
// put its own tool in another caller's prompt.
var memoSeed = maphash.MakeSeed()

// toolMemo remembers each tool's ordered form, since agents send the same
// tools on every call and hashing one is many times quicker than sorting it.
type toolMemo struct {
	tools fairmap.Map[toolKey, orderedTool]
	lists fairmap.Map[listKey, orderedList]
}

type toolKey struct {
	hash           uint64
	length         int
	sortProperties bool
}

// orderedTool is a tool with its schema in order. The spans of the tool hold for it too.
type orderedTool struct {
	text  []byte // nil if the tool is in order already
	moved reordering
	hash  uint64 // for fingerprints
}

type listKey struct {
	list           *wire.ToolList
	sortProperties bool
}

// orderedList is a whole list as standardising leaves it.
type orderedList struct {
	tools []wire.Tool
	steps []string
}

func (m *toolMemo) rememberList(team string, key listKey, list orderedList) {
	m.lists.Put(team, key, list, 2*key.list.Size(), fairmap.Limits{Size: toolMemoBytes}) // it keeps both forms of each tool alive
}

func (m *toolMemo) ordered(team string, tool *wire.Tool, sorter *schemaSorter) orderedTool {
	key := toolKey{maphash.Bytes(memoSeed, tool.Text), len(tool.Text), sorter.sortProperties}
	ordered, known := m.tools.Get(team, key)
	if known {
		return ordered
	}
	ordered.text, ordered.moved = sorter.order(tool)
	if ordered.text != nil {
		ordered.hash = hashTool(ordered.text)
	} else {
		ordered.hash = hashTool(tool.Text)
	}
	const overhead = 200
	if size := len(ordered.text) + overhead; size <= toolMemoBytes/32 {
		m.tools.Put(team, key, ordered, size, fairmap.Limits{Size: toolMemoBytes})
	}
	return ordered
}
