package explain

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/sluice-gateway/sluice/cache/learned"
)

// preview outlines a template's text as it is sent and as it is rewritten, with its values masked.
func preview(t *learned.Template) (before, after []string) {
	if t.Source == learned.ToolSet {
		return []string{"(tools that come and go, among those that every request has)"},
			[]string{fmt.Sprintf("(the %d tools that every request has)", len(t.CoreTools)), "(tools that come and go)"}
	}
	var lasting, perRequest []string
	fixed := 0 // bytes that have not been shown in after
	for i, segment := range t.Segments {
		before, fixed = appendFixed(before, segment.Len), fixed+segment.Len
		if i == len(t.Slots) {
			break
		}
		before = append(before, t.Masked(i))
		switch {
		case !t.Moves(i):
			after, fixed = append(appendFixed(after, fixed), t.Masked(i)), 0
		case t.ChangesPerRequest(i) && (t.Source == learned.UserMessage || !t.KeepsRole(i)):
			perRequest = append(perRequest, t.Masked(i))
		default:
			lasting = append(lasting, t.Masked(i))
		}
	}
	after = append(appendFixed(after, fixed), lasting...)
	if len(perRequest) > 0 {
		after = append(append(after, "(the conversation so far)"), perRequest...)
	}
	return before, after
}

// appendFixed leaves out text that is hardly more than the next value's label.
func appendFixed(lines []string, bytes int) []string {
	const leastTokens = 16
	if tokens := int64(float64(bytes) * tokenRates.PerByte); tokens >= leastTokens {
		return append(lines, fmt.Sprintf("(%s tokens of fixed text)", humanize.Comma(tokens)))
	}
	return lines
}
