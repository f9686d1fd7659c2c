package jsonscan

// proseLength returns the length of a prefix of text that has no closing quote, no control character and no escape
// but \n, \t and \". Prompts are mostly that, and it takes them sixteen bytes at a time.
//
//go:noescape
func proseLength(text []byte) int

// canonicalLength returns the length of a prefix of text that has no \u and no \/.
// Neither function has to find the longest such prefix.
//
//go:noescape
func canonicalLength(text []byte) int
