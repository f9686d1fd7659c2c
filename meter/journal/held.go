package journal

import (
	"slices"
)

// heldLines is a bounded queue of lines that wait for the disk or the ledger,
// whichever takes them first. Both may try at once, so a line leaves by its
// position in the sequence of all lines ever held.
type heldLines struct {
	lines [][]byte
	first int // position of lines[0]
	bytes int
}

// add keeps a copy of the line, if it fits.
func (h *heldLines) add(line []byte) bool {
	if h.bytes+len(line) > maxHeld {
		return false
	}
	h.lines = append(h.lines, slices.Clone(line))
	h.bytes += len(line)
	return true
}

// oldest returns up to a segment's worth of lines and the position after them.
func (h *heldLines) oldest() (lines [][]byte, end int) {
	n := 0
	for size := 0; n < len(h.lines) && size < segmentSize; n++ {
		size += len(h.lines[n])
	}
	return slices.Clone(h.lines[:n]), h.first + n
}

// release forgets the lines before a position.
func (h *heldLines) release(end int) {
	for ; h.first < end; h.first++ {
		h.bytes -= len(h.lines[0])
		h.lines[0], h.lines = nil, h.lines[1:]
	}
}
