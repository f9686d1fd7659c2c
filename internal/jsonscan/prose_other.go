//go:build !amd64

package jsonscan

// proseLength leaves all the text to its caller.
func proseLength([]byte) int { return 0 }

// canonicalLength does the same.
func canonicalLength([]byte) int { return 0 }
