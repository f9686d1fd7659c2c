package wire

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/sluice-gateway/sluice/internal/fairmap"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// Tool is one tool definition.
type Tool struct {
	Text jsonscan.Value
	// Name, Description and Schema are spans of Text.
	Name, Description, Schema jsonscan.Span
	// Breakpoint is set by cache_control, which gives the tool's place a meaning.
	Breakpoint bool
	// Hash is a hash of Text, if a caller has cached one here, and otherwise 0.
	Hash uint64
}

// ToolList is a list of tools that has come before, byte for byte. Agents send
// the same one on every call, and comparing it is far quicker than scanning it.
// It never changes, so its address can be the key for anything that is worked out from it.
type ToolList struct {
	text   []byte
	tools  []Tool          // these point into text
	places []jsonscan.Span // where each tool is in text
}

// Size returns about how much memory the list takes.
func (l *ToolList) Size() int {
	const perTool = 100
	return len(l.text) + perTool*len(l.tools)
}

func (p *Prompt) scanTools(s *jsonscan.Scanner, body []byte, team string) {
	start := s.Pos()
	p.ToolList = knownTools.opening(team, body[start:])
	if p.ToolList != nil {
		s.Pass(len(p.ToolList.text))
		p.Tools = append(p.Tools, p.ToolList.tools...)
		for _, place := range p.ToolList.places {
			p.toolPlaces = append(p.toolPlaces, place.Shift(start))
		}
		return
	}
	for items := s.Array(); items.Next(); {
		if len(p.Tools) == maxTools {
			p.MoreTools = true
			continue
		}
		var tool Tool
		tool.scan(s, items.Start)
		place := jsonscan.Span{Start: items.Start, End: s.Pos()}
		tool.Text = place.In(body)
		p.Tools, p.toolPlaces = append(p.Tools, tool), append(p.toolPlaces, place)
	}
	// An invalid list must not be kept. A scanner that has failed is at the body's end, which no valid list reaches.
	if text := body[start:s.Pos()]; s.Pos() < len(body) && len(p.Tools) > 0 && !p.MoreTools && knownTools.isRepeat(team, text) {
		list := &ToolList{text: bytes.Clone(text), tools: slices.Clone(p.Tools)}
		for i, place := range p.toolPlaces {
			list.places = append(list.places, place.Shift(-start))
			list.tools[i].Text = list.places[i].In(list.text)
		}
		knownTools.add(team, list)
	}
}

// scan reads a definition in any dialect's form: flat, or wrapped in a member named
// for its type.
func (t *Tool) scan(s *jsonscan.Scanner, origin int) {
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "function", "custom":
			t.scan(s, origin)
		case "name":
			t.Name = s.Span().Shift(-origin)
		case "description":
			t.Description = s.Span().Shift(-origin)
		case "parameters", "input_schema":
			t.Schema = s.Span().Shift(-origin)
		case "cache_control":
			t.Breakpoint = s.Kind() != jsonscan.Null
		}
	}
}

// Descriptions returns the spans of Text that are the escaped text of a description: the tool's own, and its parameters'.
func (t *Tool) Descriptions() []jsonscan.Span {
	s := jsonscan.New(t.Text)
	const deepest = 16
	return appendDescriptions(nil, &s, deepest)
}

func appendDescriptions(spans []jsonscan.Span, s *jsonscan.Scanner, depth int) []jsonscan.Span {
	switch {
	case depth == 0:
	case s.Kind() == jsonscan.Array:
		for items := s.Array(); items.Next(); {
			spans = appendDescriptions(spans, s, depth-1)
		}
	case s.Kind() == jsonscan.Object:
		for members := s.Object(); members.Next(); {
			switch key := string(members.Key); {
			case key == "description" && s.Kind() == jsonscan.String:
				quoted := s.Span()
				spans = append(spans, jsonscan.Span{Start: quoted.Start + 1, End: quoted.End - 1})
			case key != "const" && key != "enum" && key != "default": // these hold data, which must not change
				spans = appendDescriptions(spans, s, depth-1)
			}
		}
	}
	return spans
}

// SetText gives the tool another definition.
func (t *Tool) SetText(text jsonscan.Value) {
	*t = Tool{Text: text}
	s := jsonscan.New(text)
	t.scan(&s, 0)
}

const (
	// A list is looked up by its opening, so a shorter one is just scanned.
	listOpening = 512
	// listsAlike is how many lists with one opening are kept.
	listsAlike      = 8
	toolListsBytes  = 16 << 20
	longestToolList = toolListsBytes / 64
	listsSeenOnce   = 4096
)

var knownTools = toolLists{seed: maphash.MakeSeed()}

// toolLists keeps each team's lists that have come more than once.
type toolLists struct {
	seed      maphash.Seed
	byOpening fairmap.Map[uint64, []*ToolList] // the latest first; replaced and never changed
	seen      fairmap.Map[uint64, struct{}]    // the hashes of lists that have come once
}

// opening returns the list that text begins with, or nil.
func (k *toolLists) opening(team string, text []byte) *ToolList {
	if len(text) < listOpening {
		return nil
	}
	alike, _ := k.byOpening.Get(team, maphash.Bytes(k.seed, text[:listOpening]))
	for _, list := range alike {
		if bytes.HasPrefix(text, list.text) {
			return list
		}
	}
	return nil
}

// isRepeat reports whether a list is worth keeping. One that a client shuffles never comes twice.
func (k *toolLists) isRepeat(team string, text []byte) bool {
	if len(text) < listOpening || len(text) > longestToolList {
		return false
	}
	hash := maphash.Bytes(k.seed, text)
	_, repeat := k.seen.Get(team, hash)
	if !repeat {
		k.seen.Put(team, hash, struct{}{}, 1, fairmap.Limits{Size: listsSeenOnce})
	}
	return repeat
}

// add keeps a list. It may lose another that is added at the same moment, which is added again on its next use.
func (k *toolLists) add(team string, list *ToolList) {
	opening := maphash.Bytes(k.seed, list.text[:listOpening])
	alike, _ := k.byOpening.Get(team, opening)
	alike = append([]*ToolList{list}, alike[:min(len(alike), listsAlike-1)]...)
	size := 0
	for _, kept := range alike {
		size += kept.Size()
	}
	k.byOpening.Put(team, opening, alike, size, fairmap.Limits{Size: toolListsBytes})
}
