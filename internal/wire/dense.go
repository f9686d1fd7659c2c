package wire

import (
	"encoding/binary"
	"math/bits"
)

// countDense returns how many characters of some JSON text can each be a token:
// digits, and Chinese, Japanese and Korean. Prose has about four bytes to a token.
func countDense(text []byte) (characters int) {
	const escapeLength = len(`\u0000`)
	for i := 0; i < len(text); i++ {
		for ; i+8 < len(text); i += 8 {
			digits, plain := countDigits(binary.LittleEndian.Uint64(text[i:]))
			characters += digits
			if plain < 8 {
				i += plain
				break
			}
		}
		switch c := text[i]; {
		case c >= '0' && c <= '9', c >= 0xE3 && c <= 0xED: // the latter open U+3000 to U+DFFF
			characters++
		case c == '\\' && i+escapeLength <= len(text) && text[i+1] == 'u':
			if text[i+2] >= '3' {
				characters++
			}
			i += escapeLength - 1
		}
	}
	return characters
}

// countDigits looks at eight bytes at once. It returns how many come before the first
// that is a backslash or is not ASCII, and how many of those are digits.
func countDigits(word uint64) (digits, plain int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	// A borrow or a carry starts only at such a byte, so it can't spoil those before it.
	others := word ^ ones*'\\'
	special := (word | (others-ones)&^others) & highs
	isDigit := (word + ones*(0x80-'0')) &^ (word + ones*(0x80-'9'-1)) & highs
	return bits.OnesCount64(isDigit & (special&-special - 1)), bits.TrailingZeros64(special) / 8
}

// DenseCharacters estimates how many of the prompt's characters can each be a token.
// It reads only samples of a long message, and none of a message with media.
func (p *Prompt) DenseCharacters() (characters int) {
	const samples, sampleBytes = 16, 64
	for i := range p.Messages {
		switch m := &p.Messages[i]; {
		case m.Media > 0:
		case len(m.Content) <= samples*sampleBytes:
			characters += countDense(m.Content)
		default:
			found, stride := 0, len(m.Content)/samples
			for sample := range samples {
				found += countDense(m.Content[sample*stride:][:sampleBytes])
			}
			characters += found * stride / sampleBytes
		}
	}
	return characters
}
