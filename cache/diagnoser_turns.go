package cache

import (
	"slices"

	"github.com/sluice-gateway/sluice/internal/wire"
)

// recentTurns is how many of a prompt's last messages are remembered one by one.
const recentTurns = 64

type turnsFinding struct {
	matched int    // how many messages open an earlier conversation too, under any head
	telling bool   // they are enough to take it for the same conversation
	origin  origin // the head that it had
	// rewrittenTo is the end of the last message that was sent before, but after
	// other messages than now. It is 0 if the history has only grown.
	rewrittenTo int
}

// matchTurns finds the conversation that the prompt goes on from, and remembers its new messages.
func (c *comparison) matchTurns() (found turnsFinding) {
	turns := c.f.items[c.f.toolsEnd:]
	var room [recentTurns]uint64
	chain, hash := room[:0], uint64(0)
	for _, turn := range turns {
		hash = mix(hash, turn.hash)
		chain = append(chain, hash)
	}
	for i := max(len(turns)-recentTurns, 0); i < len(turns); i++ {
		c.origins.warm(c.key(keyTurns, chain[i]))
		c.sightings.warm(c.key(keyItem, turns[i].hash))
	}
	for i, hash := range slices.Backward(chain) {
		own := c.own
		own.open = i == len(chain)-1
		if earlier, known := c.origins.swap(c.key(keyTurns, hash), c.visitor(), own); known {
			found.matched, found.origin = i+1, earlier
			break
		}
	}
	start := c.f.tokensBefore(c.f.toolsEnd)
	found.telling = found.matched > 1 || c.f.tokensBefore(c.f.toolsEnd+found.matched)-start >= tellingTokens
	found.rewrittenTo = c.findRewriting(found)
	return found
}

// findRewriting looks for messages that were sent before, among those past the matched ones.
func (c *comparison) findRewriting(prefix turnsFinding) (to int) {
	const distinctiveBytes = 32
	first := c.f.toolsEnd + prefix.matched
	rest := c.f.items[first:]
	var again, tokens, answers int
	distinctive := false
	for i := max(len(rest)-recentTurns, 0); i < len(rest); i++ {
		turn := rest[i]
		if turn.role == wire.RoleAssistant && (i == 0 || rest[i-1].role != wire.RoleAssistant) {
			answers++
		}
		if _, known := c.sightings.visit(c.key(keyItem, turn.hash), c.visitor()); known {
			again, tokens, to = again+1, tokens+turn.end-c.f.tokensBefore(first+i), turn.end
			// One closing question after different documents is not a history.
			isClosingQuestion := i == len(rest)-1 && turn.role == wire.RoleUser && rest[0].role == wire.RoleUser
			distinctive = distinctive || turn.bytes >= distinctiveBytes && !isClosingQuestion
		}
	}
	onlyGrown := prefix.origin.open && answers <= 1
	mostlyNew := prefix.matched == 0 && 4*tokens < to-c.f.tokensBefore(first)
	if onlyGrown || mostlyNew || again < 2 && !distinctive {
		return 0
	}
	return to
}
