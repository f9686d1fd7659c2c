package wire

// choices tells when the last of a reply's choices has finished. It goes by
// their indexes, since some backends give one choice's finish reason twice.
type choices struct {
	perPrompt, expected, finished int
	atLimit                       int // of those finished, for their length

	// The finished choices. Nearly every reply needs only the bits.
	firstFinished uint64
	laterFinished map[int64]bool

	// The sums over the choices whose own usage has come.
	accounted              int
	prompt, cached, output int64
}

// finish notes that a choice has ended. One with no index is taken to be the next.
func (c *choices) finish(index int64, indexed bool) {
	switch {
	case !indexed || index < 0 || index >= int64(c.expected):
	case index < 64:
		if c.firstFinished&(1<<index) != 0 {
			return
		}
		c.firstFinished |= 1 << index
	case c.laterFinished[index]:
		return
	case c.laterFinished == nil:
		c.laterFinished = map[int64]bool{index: true}
	default:
		c.laterFinished[index] = true
	}
	c.finished++
}

func (c *choices) allFinished() bool { return c.finished >= c.expected }
