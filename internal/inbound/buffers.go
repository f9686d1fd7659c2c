package inbound

import (
	"math/bits"
	"sync"
)

const smallestBufferBits = 12

// buffer is memory for a body. Sizes are powers of two, each with its own pool,
// so a large body is read into memory that is already mapped.
type buffer struct {
	// bytes has room for one byte more than size, so that a body which fills it can be seen to end.
	bytes []byte
	size  int
}

var buffers [bits.UintSize]sync.Pool

// bufferSize returns the size of the smallest buffer that holds n bytes.
func bufferSize(n int) int { return 1 << max(bits.Len(uint(max(n, 1)-1)), smallestBufferBits) }

// getBuffer takes a size that bufferSize gave.
func getBuffer(size int) *buffer {
	if b, ok := buffers[bits.Len(uint(size))].Get().(*buffer); ok {
		return b
	}
	return &buffer{bytes: make([]byte, 0, size+1), size: size}
}

func (b *buffer) free() {
	if b != nil {
		buffers[bits.Len(uint(b.size))].Put(b)
	}
}
