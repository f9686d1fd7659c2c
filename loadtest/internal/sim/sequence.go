package sim

// BlockID names the contents of a full block together with everything before
// it: two sequences may share an id only if they are equal up to its end.
type BlockID uint64

// Request is one prompt and the answer that it will get.
type Request struct {
	ID           int // for the caller to recognise the sequence by
	PromptTokens int
	OutputTokens int
	// Blocks names the full blocks of the prompt followed by the output. It may
	// stop early, and the rest is then never cached.
	Blocks []BlockID
	// Priority puts lower values first. Equal ones run in order of arrival.
	Priority float64
}

// Sequence is a request inside an engine.
type Sequence struct {
	Request

	arrival   int
	held      []slot // its KV memory, in order
	computed  int    // tokens whose KV is in memory
	generated int
	cached    int
	started   bool
	aborted   bool
}

// Generated returns the number of output tokens so far.
func (s *Sequence) Generated() int { return s.generated }

// Cached returns the number of prompt tokens that were found in the cache when
// the sequence first ran.
func (s *Sequence) Cached() int { return s.cached }

// Done reports whether the whole output has been generated.
func (s *Sequence) Done() bool { return s.generated == s.OutputTokens }

// length is the number of tokens that the next one depends on.
func (s *Sequence) length() int { return s.PromptTokens + s.generated }

func (s *Sequence) decoding() bool { return s.generated > 0 && s.computed == s.length()-1 }
