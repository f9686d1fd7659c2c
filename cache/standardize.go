package cache

import (
	"bytes"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// The steps of standardising, as records name them.
const (
	stepToolOrder   = "tool_order"
	stepSchemaOrder = "schema_order"
	stepBillingLine = "billing_line"
)

// Standardizer removes differences between prompts that change no instruction.
// Its edits are deterministic and idempotent. The zero value is ready, and safe
// for concurrent use.
type Standardizer struct {
	tools toolMemo
}

// Standardize edits the request, and appends the name of each step that changed
// something to steps. A hosted provider may read the billing line, so it keeps it.
func (s *Standardizer) Standardize(r *wire.Request, hosted bool, steps []string) []string {
	if !r.API.Generates && r.API != wire.CountTokens {
		return steps
	}
	steps = s.standardizeTools(r, steps)
	if !hosted && dropBillingLine(r) {
		steps = append(steps, stepBillingLine)
	}
	return steps
}

func (s *Standardizer) standardizeTools(r *wire.Request, steps []string) []string {
	tools, before := r.Prompt.Tools, len(steps)
	if r.Prompt.MoreTools {
		return steps
	}
	reordered := false
	for i := range tools {
		if text := s.tools.ordered(&tools[i]); text != nil {
			tools[i].Text, reordered = text, true
		}
	}
	hasBreakpoint := slices.ContainsFunc(tools, func(t wire.Tool) bool { return t.Breakpoint })
	if !hasBreakpoint && !slices.IsSortedFunc(tools, byName) {
		slices.SortStableFunc(tools, byName)
		steps = append(steps, stepToolOrder)
	}
	if reordered {
		steps = append(steps, stepSchemaOrder)
	}
	if len(steps) > before {
		r.ToolsChanged()
	}
	return steps
}

// byName orders tools by name. Built-in tools have none and go by their text.
func byName(a, b wire.Tool) int {
	if a.Name.Len() == 0 && b.Name.Len() == 0 {
		return bytes.Compare(a.Text, b.Text)
	}
	return bytes.Compare(jsonscan.Value(a.Name.In(a.Text)).Escaped(), jsonscan.Value(b.Name.In(b.Text)).Escaped())
}

// billingLine opens a line that some coding agents put first in the system
// prompt, with a hash that changes on every request.
var billingLine = []byte(`x-anthropic-billing-header:`)

func dropBillingLine(r *wire.Request) bool {
	messages := r.Prompt.Messages
	if len(messages) == 0 || messages[0].Role != wire.RoleSystem {
		return false
	}
	content, dropped := messages[0].Content, false
	for {
		line := leadingBillingLine(content)
		if line.Len() == 0 {
			break
		}
		content, dropped = slices.Concat(content[:line.Start], content[line.End:]), true
	}
	if dropped {
		r.SetContent(0, content)
	}
	return dropped
}

// leadingBillingLine returns what to cut from content to lose a billing line at
// its start: the line, or the whole part if it has no other and more follow.
func leadingBillingLine(content jsonscan.Value) jsonscan.Span {
	const furthest = 256 // the line comes after a part's other members at most
	if !bytes.Contains(content[:min(len(content), furthest)], billingLine) {
		return jsonscan.Span{}
	}
	text := jsonscan.Span{End: len(content)}
	var firstPart jsonscan.Span // through to the start of the second
	if content.Kind() == jsonscan.Array {
		s := jsonscan.New(content)
		parts := s.Array()
		parts.Next()
		start := parts.Start
		for members := s.Object(); members.Next(); {
			if string(members.Key) == "text" {
				text = s.Span()
			}
		}
		if parts.Next() {
			firstPart = jsonscan.Span{Start: start, End: parts.Start}
		}
	}
	escaped := jsonscan.Value(text.In(content)).Escaped()
	if !bytes.HasPrefix(escaped, billingLine) {
		return jsonscan.Span{}
	}
	_, next := endOfLine(escaped)
	if next == len(escaped) && firstPart.Len() > 0 {
		return firstPart
	}
	return jsonscan.Span{End: next}.Shift(text.Start + 1)
}

// endOfLine finds the first line break in a JSON string's escaped text. It
// returns where the line ends and where the next one starts.
func endOfLine(escaped []byte) (end, next int) {
	for i := 0; ; i += 2 {
		n := bytes.IndexByte(escaped[i:], '\\')
		if n < 0 {
			return len(escaped), len(escaped)
		}
		switch i += n; {
		case escaped[i+1] == 'n':
			return i, i + 2
		case escaped[i+1] == 'u' && bytes.EqualFold(escaped[i+2:i+6], []byte("000a")):
			return i, i + 6
		}
	}
}
