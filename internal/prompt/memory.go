package prompt

import (
	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// editMemory reserves the most that an edit could need before it is made, and
// gives back the surplus afterwards. It implements cache.Memory.
type editMemory struct {
	*bodymem.Allocation
	reserved int
}

// Take reserves n bytes, if they fit.
func (m *editMemory) Take(n int) bool {
	if !m.Grow(n) {
		return false
	}
	m.reserved += n
	return true
}

// giveBack undoes a Take of n bytes.
func (m *editMemory) giveBack(n int) {
	if n != 0 {
		m.Add(-n)
		m.reserved -= n
	}
}

// shrinkTo gives back all that is reserved but n bytes.
func (m *editMemory) shrinkTo(n int) { m.giveBack(m.reserved - n) }

// keep makes n of the reserved bytes stay counted until the request ends.
func (m *editMemory) keep(n int) { m.reserved -= n }

// countItems counts what the scan has noted of each message and tool, if that
// outweighs the body. With tiny messages it can, many times over.
func (m *editMemory) countItems(p *wire.Prompt) bool {
	const bytesPerItem = 256
	size := bytesPerItem * (len(p.Messages) + len(p.Tools))
	return size <= m.Bytes() || m.Grow(size)
}
