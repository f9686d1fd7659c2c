// Package prompt is the simulated model's language: a tokeniser, a chat
// template, and deterministic answers.
//
// What matters is which changes to a request change its tokens, and where. In
// that it follows vLLM with a ChatML template; the tokens themselves mean nothing.
package prompt

import (
	"iter"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/loadtest/internal/sim"
)

// Token is the hash of a piece of text.
type Token uint64

// class is a kind of character. A token holds characters of one class.
type class int

const (
	letter class = iota
	digit
	space
	symbol
	nonASCII
)

// longestRun gives prose about 4.5 bytes a token, and JSON and numbers fewer, so
// that no single ratio of bytes to tokens is right.
var longestRun = [...]int{letter: 7, digit: 3, space: 8, symbol: 3}

func classOf(c byte) class {
	switch {
	case c >= 'a' && c <= 'z', c >= 'A' && c <= 'Z':
		return letter
	case c >= '0' && c <= '9':
		return digit
	case c <= ' ':
		return space
	case c < utf8.RuneSelf:
		return symbol
	default:
		return nonASCII
	}
}

// pieces cuts text into the text of its tokens.
func pieces(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := text; rest != ""; {
			n := pieceLength(rest)
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// pieceLength measures the first token: an optional space, then a short run of
// one class or a single character outside ASCII.
func pieceLength(text string) int {
	start := 0
	if text[0] == ' ' && len(text) > 1 {
		start = 1
	}
	kind := classOf(text[start])
	if kind == nonASCII {
		_, size := utf8.DecodeRuneInString(text[start:])
		return start + size
	}
	end, limit := start+1, min(len(text), start+longestRun[kind])
	for end < limit && classOf(text[end]) == kind {
		end++
	}
	return end
}

// Tokenize returns the tokens of plain text.
func Tokenize(text string) []Token { return appendText(nil, text) }

func appendText(tokens []Token, text string) []Token {
	for piece := range pieces(text) {
		tokens = append(tokens, Token(xxhash.Sum64String(piece)))
	}
	return tokens
}

// marker returns a special token, which no text produces.
func marker(name string) Token { return ^Token(xxhash.Sum64String(name)) }

// Blocks names the full blocks of the parts laid end to end. Sequences with
// different salts have no block in common.
func Blocks(salt string, size int, parts ...[]Token) []sim.BlockID {
	var ids []sim.BlockID
	hash, filled := xxhash.Sum64String(salt), 0
	for _, part := range parts {
		for _, token := range part {
			hash = mix(hash, token)
			filled++
			if filled == size {
				ids, filled = append(ids, sim.BlockID(hash)), 0
			}
		}
	}
	return ids
}

// Hash sums up a sequence of tokens.
func Hash(tokens []Token) uint64 {
	var hash uint64
	for _, token := range tokens {
		hash = mix(hash, token)
	}
	return hash
}

func mix(hash uint64, token Token) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	hash = (hash + uint64(token) + 1) * goldenRatio
	return hash ^ hash>>29
}
