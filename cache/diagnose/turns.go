package diagnose

import (
	"slices"

	"github.com/sluice-gateway/sluice/cache/internal/hashing"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// recentTurns is how many of a prompt's last messages are remembered one by one.
const recentTurns = 64

type turnsFinding struct {
	matched     int      // how many messages open an earlier conversation too, after any preamble
	significant bool     // they are enough to take it for the same conversation
	preamble    preamble // the preamble that it had
	// rewrittenTo is the end of the last message that was sent before, but after
	// other messages than now. It is 0 if the history has only grown.
	rewrittenTo int
}

// matchTurns finds the conversation that the prompt goes on from, and remembers its new messages.
func (c *comparison) matchTurns() (found turnsFinding) {
	turns := c.f.Items[c.f.ToolsEnd:]
	var onStack [recentTurns]uint64
	chain, hash := onStack[:0], uint64(0)
	for _, turn := range turns {
		hash = hashing.Mix(hash, turn.Hash)
		chain = append(chain, hash)
	}
	for i := max(len(turns)-recentTurns, 0); i < len(turns); i++ {
		c.preambles.warm(c.key(keyTurns, chain[i]))
		c.sightings.warm(c.key(keyItem, turns[i].Hash))
	}
	for i, hash := range slices.Backward(chain) {
		own := c.own
		own.open = i == len(chain)-1
		if earlier, known := c.preambles.swap(c.key(keyTurns, hash), c.access(), own); known {
			found.matched, found.preamble = i+1, earlier
			break
		}
	}
	start := c.f.TokensBefore(c.f.ToolsEnd)
	found.significant = found.matched > 1 || c.f.TokensBefore(c.f.ToolsEnd+found.matched)-start >= significantTokens
	found.rewrittenTo = c.findRewriting(found)
	return found
}

// findRewriting looks for messages that were sent before, among those past the matched ones.
func (c *comparison) findRewriting(prefix turnsFinding) (to int) {
	const distinctiveBytes = 32
	first := c.f.ToolsEnd + prefix.matched
	rest := c.f.Items[first:]
	var again, tokens, answers int
	distinctive := false
	for i := max(len(rest)-recentTurns, 0); i < len(rest); i++ {
		turn := rest[i]
		if turn.Role == wire.RoleAssistant && (i == 0 || rest[i-1].Role != wire.RoleAssistant) {
			answers++
		}
		if _, known := c.sightings.touch(c.key(keyItem, turn.Hash), c.access()); known {
			again, tokens, to = again+1, tokens+turn.End-c.f.TokensBefore(first+i), turn.End
			// One closing question after different documents is not a history.
			isClosingQuestion := i == len(rest)-1 && turn.Role == wire.RoleUser && rest[0].Role == wire.RoleUser
			distinctive = distinctive || turn.Bytes >= distinctiveBytes && !isClosingQuestion
		}
	}
	onlyGrown := prefix.preamble.open && answers <= 1
	mostlyNew := prefix.matched == 0 && 4*tokens < to-c.f.TokensBefore(first)
	if onlyGrown || mostlyNew || again < 2 && !distinctive {
		return 0
	}
	return to
}
