package cache

import (
	"bytes"
	"cmp"
	"slices"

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
	data    shape = iota // a literal, such as an enum or a default, whose order must not change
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

// keyword is one member of a schema, or of its properties.
type keyword struct {
	name []byte
	rank int
	at   jsonscan.Span
}

// A schema beyond any of these bounds is left as it is. No real one comes near them.
const (
	longestSchema = 1 << 20
	// mostOpenKeywords counts those of a schema and of all that it lies within.
	mostOpenKeywords = 4096
	// mostCopies bounds the work on a deep schema, each level of which moves all that lies within it.
	mostCopies = 32
)

// schemaSorter puts the keywords of a schema and its subschemas in order. It
// moves whole members and leaves commas and spaces where they are, so the text
// keeps its length and every value keeps its spelling.
type schemaSorter struct {
	sortProperties bool

	scanner   jsonscan.Scanner
	sorted    []byte // starts as a copy of the scanner's text
	moved     reordering
	allowance int // the bytes that may still be moved; below 0 once it has given up

	keywords []keyword // those of the schemas that the scanner is inside
	inOrder  []keyword
	scratch  []byte
}

// reordering says what sorting a schema has moved.
type reordering uint8

const (
	movedKeywords reordering = 1 << iota
	movedProperties
)

// order returns a copy of the tool's text with its schema in order, or nil if that moves nothing.
func (o *schemaSorter) order(tool *wire.Tool) (text []byte, moved reordering) {
	if tool.Schema.Len() == 0 || tool.Schema.Len() > longestSchema {
		return nil, 0
	}
	text = slices.Clone(tool.Text)
	o.scanner, o.sorted = jsonscan.New(tool.Schema.In(tool.Text)), tool.Schema.In(text)
	o.moved, o.allowance = 0, mostCopies*len(o.sorted)
	o.walk(schema)
	if o.moved == 0 || o.allowance < 0 {
		return nil, 0
	}
	return text, o.moved
}

func (o *schemaSorter) walk(as shape) {
	s, first := &o.scanner, len(o.keywords)
	switch {
	case as == data || o.allowance < 0:
		s.Span()
	case as == schemas:
		for members := s.Object(); members.Next(); {
			o.walk(schema)
			if o.sortProperties {
				o.note(keyword{members.Key, 0, jsonscan.Span{Start: members.Start, End: s.Pos()}})
			}
		}
		o.reorder(o.keywords[first:], movedProperties)
	case s.Kind() == jsonscan.Array:
		for items := s.Array(); items.Next(); {
			o.walk(schema)
		}
	default:
		for members := s.Object(); members.Next(); {
			o.walk(shapeOf(members.Key))
			o.note(keyword{members.Key, rank(members.Key), jsonscan.Span{Start: members.Start, End: s.Pos()}})
		}
		o.reorder(o.keywords[first:], movedKeywords)
	}
	o.keywords = o.keywords[:first]
}

func (o *schemaSorter) note(k keyword) {
	if len(o.keywords) == mostOpenKeywords {
		o.allowance = -1
		return
	}
	o.keywords = append(o.keywords, k)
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
	return cmp.Or(cmp.Compare(a.rank, b.rank), bytes.Compare(a.name, b.name), a.at.Start-b.at.Start)
}

func (o *schemaSorter) reorder(members []keyword, what reordering) {
	if o.allowance < 0 || slices.IsSortedFunc(members, byRank) {
		return
	}
	size := members[len(members)-1].at.End - members[0].at.Start
	o.moved, o.allowance = o.moved|what, o.allowance-size
	o.inOrder = append(o.inOrder[:0], members...)
	slices.SortFunc(o.inOrder, byRank)
	o.scratch = slices.Grow(o.scratch[:0], size)
	for i, k := range o.inOrder {
		if i > 0 {
			o.scratch = append(o.scratch, o.sorted[members[i-1].at.End:members[i].at.Start]...)
		}
		o.scratch = append(o.scratch, k.at.In(o.sorted)...)
	}
	copy(o.sorted[members[0].at.Start:], o.scratch)
}
