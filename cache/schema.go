package cache

import (
	"bytes"
	"cmp"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// keywordOrder is the order in which people mostly write a schema, so that most
// schemas need no edit. Other keywords follow, alphabetically.
var keywordOrder = []string{
	"$schema", "$id", "$ref", "type", "title", "description", "enum", "const", "items",
	"properties", "required", "additionalProperties",
}

// shape is what a JSON value is to a schema.
type shape uint8

const (
	data    shape = iota // means what it says, in the order that it says it
	schema               // a schema, or a list of them
	schemas              // names, each with a schema; their order steers generation
)

// shapeOf returns the shape of a keyword's value.
func shapeOf(keyword []byte) shape {
	switch string(keyword) {
	case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
		return schemas
	case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains",
		"additionalProperties", "unevaluatedProperties", "propertyNames",
		"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema":
		return schema
	}
	return data
}

// keyword is one member of a schema.
type keyword struct {
	name []byte
	rank int
	at   jsonscan.Span
}

// schemaSorter puts the keywords of a schema and its subschemas in order. It
// moves whole members and leaves commas and spaces where they are, so the text
// keeps its length and every value keeps its spelling.
type schemaSorter struct {
	scanner  jsonscan.Scanner
	sorted   []byte    // starts as a copy of the scanner's text
	keywords []keyword // of the schemas that are open
	scratch  []byte
}

// sortKeywords reorders the schema in place.
func sortKeywords(text []byte) {
	sorter := schemaSorter{scanner: jsonscan.New(slices.Clone(text)), sorted: text}
	sorter.walk(schema)
}

func (o *schemaSorter) walk(as shape) {
	s := &o.scanner
	switch {
	case as == schemas:
		for members := s.Object(); members.Next(); {
			o.walk(schema)
		}
	case as == schema && s.Kind() == jsonscan.Array:
		for items := s.Array(); items.Next(); {
			o.walk(schema)
		}
	case as == schema:
		first := len(o.keywords)
		for members := s.Object(); members.Next(); {
			o.walk(shapeOf(members.Key))
			o.keywords = append(o.keywords, keyword{members.Key, rank(members.Key), jsonscan.Span{Start: members.Start, End: s.Pos()}})
		}
		o.reorder(o.keywords[first:])
		o.keywords = o.keywords[:first]
	default:
		s.Span()
	}
}

func rank(name []byte) int {
	for i, known := range keywordOrder {
		if known == string(name) {
			return i
		}
	}
	return len(keywordOrder)
}

func byRank(a, b keyword) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), bytes.Compare(a.name, b.name))
}

func (o *schemaSorter) reorder(places []keyword) {
	if slices.IsSortedFunc(places, byRank) {
		return
	}
	inOrder := slices.Clone(places)
	slices.SortStableFunc(inOrder, byRank)
	o.scratch = o.scratch[:0]
	for i, k := range inOrder {
		if i > 0 {
			o.scratch = append(o.scratch, o.sorted[places[i-1].at.End:places[i].at.Start]...)
		}
		o.scratch = append(o.scratch, k.at.In(o.sorted)...)
	}
	copy(o.sorted[places[0].at.Start:], o.scratch)
}

// toolMemoBytes bounds the memo. It holds some ten thousand ordinary tools.
const toolMemoBytes = 16 << 20

// toolMemo remembers each tool's ordered form, since agents send the same
// tools on every call and hashing one is many times quicker than sorting it.
type toolMemo struct {
	mu    sync.RWMutex
	tools map[uint64]memoEntry
	bytes int
}

type memoEntry struct{ given, ordered []byte }

// ordered returns the tool's text with its schema in order, or nil if it is in
// order already. The spans of the tool hold for the new text too.
func (m *toolMemo) ordered(tool *wire.Tool) []byte {
	if tool.Schema.Len() == 0 {
		return nil
	}
	hash := xxhash.Sum64(tool.Text)
	m.mu.RLock()
	entry := m.tools[hash]
	m.mu.RUnlock()
	// Collisions can be crafted, and must not put one team's tool in another's prompt.
	if bytes.Equal(entry.given, tool.Text) {
		return entry.ordered
	}

	entry = memoEntry{given: slices.Clone(tool.Text), ordered: slices.Clone(tool.Text)}
	sortKeywords(tool.Schema.In(entry.ordered))
	if bytes.Equal(entry.given, entry.ordered) {
		entry.ordered = nil
	}
	m.remember(hash, entry)
	return entry.ordered
}

func (m *toolMemo) remember(hash uint64, entry memoEntry) {
	const overhead = 80
	size := len(entry.given) + len(entry.ordered) + overhead
	if size > toolMemoBytes/64 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// Starting over is cheap, as the tools in use come straight back.
	if m.tools == nil || m.bytes+size > toolMemoBytes {
		m.tools, m.bytes = map[uint64]memoEntry{}, 0
	}
	m.tools[hash] = entry
	m.bytes += size
}
