package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
)

var errBadChunk = errors.New("malformed chunk in the reply")

// chunkedBody reads a chunked body, and never waits for framing while it has
// data to give. fasthttp's reader waits for the line end after a chunk, which
// some servers send only with the next one, and so would hold each event back.
type chunkedBody struct {
	from *bufio.Reader
	left int       // of the present chunk's data
	next chunkLine // what follows that data
	err  error     // io.EOF once the trailers have ended
}

type chunkLine uint8

const (
	sizeLine chunkLine = iota
	endOfData
	trailerLine
)

func (b *chunkedBody) Read(p []byte) (n int, err error) {
	for b.takeFraming(); b.left == 0 && b.err == nil; b.takeFraming() {
		if _, err := b.from.Peek(b.from.Buffered() + 1); err != nil {
			return 0, unexpected(err)
		}
	}
	if b.err != nil {
		return 0, b.err
	}
	n, err = b.from.Read(p[:min(len(p), b.left)])
	b.left -= n
	return n, unexpected(err)
}

// ready reports whether Read would return without waiting.
func (b *chunkedBody) ready() bool {
	b.takeFraming()
	return b.err != nil || b.left > 0 && b.from.Buffered() > 0
}

// takeFraming takes the whole lines that have arrived, up to the next data.
func (b *chunkedBody) takeFraming() {
	for b.left == 0 && b.err == nil {
		arrived, _ := b.from.Peek(b.from.Buffered())
		end := bytes.IndexByte(arrived, '\n')
		if end < 0 {
			return
		}
		b.takeLine(bytes.TrimSuffix(arrived[:end], []byte("\r")))
		_, _ = b.from.Discard(end + 1) // it is buffered
	}
}

func (b *chunkedBody) takeLine(line []byte) {
	switch b.next {
	case sizeLine:
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(bytes.TrimRight(digits, " \t")), 16, 31)
		switch {
		case err != nil:
			b.err = errBadChunk
		case size == 0:
			b.next = trailerLine
		default:
			b.left, b.next = int(size), endOfData
		}
	case endOfData:
		if b.next = sizeLine; len(line) > 0 {
			b.err = errBadChunk
		}
	case trailerLine:
		if len(line) == 0 {
			b.err = io.EOF
		}
	}
}

// unexpected keeps the end of the connection from passing for the end of the body.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
