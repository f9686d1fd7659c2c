package jsonscan

// proseLength returns a length of text that has no closing quote, no control character and no escape
// but \n, \t and \". Prompts are mostly that, and it takes them sixteen bytes at a time.
//
//go:noescape
func proseLength(text []byte) int

// canonicalLength returns a length of text that has no \u and no \/, in the same way.
//
//go:noescape
func canonicalLength(text []byte) int
