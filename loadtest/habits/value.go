package habits

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/loadtest/internal/prose"
)

// lifetime is how long a value lasts. The shortest comes first.
type lifetime int

const (
	request lifetime = iota + 1
	someTurns
	conversation
	project // which several conversations share
	day
	forever
)

const (
	turnsPerChange = 3 // of a value that lasts some turns
	projects       = 12
)

// moment is one turn of one conversation with an application.
type moment struct {
	seed         uint64 // the application's
	conversation int
	turn         int
	now          time.Time
}

// period names the stretch of time in which a value with this lifetime stays the same.
func (m moment) period(lasts lifetime) string {
	switch lasts {
	case request:
		return fmt.Sprint("turn ", m.conversation, m.turn)
	case someTurns:
		return fmt.Sprint("turns ", m.conversation, (m.turn+m.conversation)/turnsPerChange)
	case conversation:
		return fmt.Sprint("conversation ", m.conversation)
	case project:
		return fmt.Sprint("project ", random(m.seed, "project", m.period(conversation)).IntN(projects))
	case day:
		return m.now.Format(time.DateOnly)
	default:
		return ""
	}
}

// value is text that varies: a time, or a list of one or more items.
type value struct {
	lasts lifetime
	clock string // a time's layout

	item        string // a pattern for prose.Write, in which № is the item's number
	least, most int    // items; 1
	separator   string // a newline
	// Items are retrieved from a store of this size and lifetime, if there is one, and so they recur.
	store      int
	storeLasts lifetime
}

// at returns the value's text. Equal values have the same text wherever they stand in a prompt.
func (v value) at(m moment) string {
	if v.clock != "" {
		return m.now.Format(v.clock)
	}
	r := random(m.seed, v.item, m.period(v.lasts))
	items := make([]string, between(r, max(v.least, 1), max(v.most, 1)))
	retrieved := r.Perm(v.store)
	for i := range items {
		source := r
		if v.store > 0 {
			source = random(m.seed, v.item, m.period(v.storeLasts), strconv.Itoa(retrieved[i]))
		}
		items[i] = strings.ReplaceAll(prose.Write(source, v.item), "№", strconv.Itoa(i+1))
	}
	return strings.Join(items, cmp.Or(v.separator, "\n"))
}

// random returns a stream of its own for each use of a seed, so that none shifts another.
func random(seed uint64, use ...string) *rand.Rand {
	return rand.New(rand.NewPCG(seed, xxhash.Sum64String(strings.Join(use, "\x00"))))
}

func between(r *rand.Rand, low, high int) int { return low + r.IntN(high-low+1) }
