package cache

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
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

// keyword is one member of a schema, or of its properties.
type keyword struct {
	name []byte
	rank int
	at   jsonscan.Span
}

// schemaSorter puts the keywords of a schema and its subschemas in order. It
// moves whole members and leaves commas and spaces where they are, so the text
// keeps its length and every value keeps its spelling.
type schemaSorter struct {
	sortProperties bool
	moved          reordering

	scanner  jsonscan.Scanner
	sorted   []byte    // starts as a copy of the scanner's text
	keywords []keyword // of the schemas that are open
	scratch  []byte
}

// reordering says what sorting a schema has moved.
type reordering uint8

const (
	movedKeywords reordering = 1 << iota
	movedProperties
)

// sortSchema reorders the schema in place.
func sortSchema(text []byte, sortProperties bool) reordering {
	sorter := schemaSorter{sortProperties: sortProperties, scanner: jsonscan.New(slices.Clone(text)), sorted: text}
	sorter.walk(schema)
	return sorter.moved
}

func (o *schemaSorter) walk(as shape) {
	s := &o.scanner
	switch {
	case as == schemas:
		first := len(o.keywords)
		for members := s.Object(); members.Next(); {
			o.walk(schema)
			o.keywords = append(o.keywords, keyword{members.Key, 0, jsonscan.Span{Start: members.Start, End: s.Pos()}})
		}
		if o.sortProperties {
			o.reorder(o.keywords[first:], movedProperties)
		}
		o.keywords = o.keywords[:first]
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
		o.reorder(o.keywords[first:], movedKeywords)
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

func (o *schemaSorter) reorder(places []keyword, what reordering) {
	if slices.IsSortedFunc(places, byRank) {
		return
	}
	o.moved |= what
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
