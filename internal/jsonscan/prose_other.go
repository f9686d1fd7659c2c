//go:build !amd64

package jsonscan

// proseLength has no fast version on this processor, so the caller reads all of the text.
func proseLength([]byte) int { return 0 }

// canonicalLength has none either.
func canonicalLength([]byte) int { return 0 }
