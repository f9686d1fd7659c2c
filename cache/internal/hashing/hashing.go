// Package hashing has the quick hashes from which fingerprints are built. Their
// values are sent to other gateways, so they must never change.
package hashing

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// Of hashes text. Empty text gives 0, which stands for something absent.
func Of(text []byte) uint64 {
	if len(text) == 0 {
		return 0
	}
	return xxhash.Sum64(text)
}

// Mix adds a value to a running hash. The order of the values counts.
func Mix(hash, value uint64) uint64 {
	const odd = 0x9E3779B97F4A7C15
	return (bits.RotateLeft64(hash, 29)^value)*odd + 1
}
