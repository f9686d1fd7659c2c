package engine

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/internal/prompt"
	"github.com/sluice-gateway/sluice/loadtest/internal/sim"
)

const (
	defaultOutputTokens = 64
	maxChoices          = 128 // for one prompt
)

// order is what a request asks of the model, in whichever API it came.
type order struct {
	common

	prompts   [][]prompt.Token
	n         *int         // answers to each prompt
	maxTokens *int         // in each answer
	tool      *prompt.Tool // that the answer must call
	pooling   bool         // the prompts are only read, as for embeddings
}

// job is an accepted order. Its answers are known from the start, and the
// scheduler decides when each token of them may be told.
type job struct {
	id       string
	model    string
	created  int64
	stream   bool
	pooling  bool
	choices  []*choice
	progress chan struct{} // signalled after a new token

	// Set by the scheduler, under its lock.
	arrived time.Time
	process *process
	pending int // tokens yet to be generated
}

// choice is one answer to one prompt.
type choice struct {
	job       *job
	index     int
	billed    bool // it is its prompt's first, and so stands for the prompt in the usage
	answer    prompt.Answer
	truncated bool
	request   sim.Request

	sequence  *sim.Sequence // its Cached is fixed, and safe to read, once a token is generated
	generated atomic.Int64
}

// newJob checks an order and writes its answers.
func (e *Engine) newJob(o order) (*job, error) {
	if err := e.checkModel(o.Model); err != nil {
		return nil, err
	}
	n := valueOr(o.n, 1)
	switch {
	case len(o.prompts) == 0:
		return nil, invalidf("The request has no input.")
	case n < 1 || n > maxChoices:
		return nil, invalidf("n must be from 1 to %d, got %d.", maxChoices, n)
	case valueOr(o.maxTokens, 1) < 1:
		return nil, invalidf("max_tokens must be at least 1, got %d.", *o.maxTokens)
	case o.StreamOptions != nil && !o.Stream:
		return nil, invalidf("Stream options can only be defined when `stream=True`.")
	case valueOr(o.CacheSalt, "none") == "":
		return nil, invalidf("Parameter 'cache_salt' must be a non-empty string if provided.")
	}

	j := &job{
		id:       strings.ToLower(rand.Text()),
		model:    e.cfg.Model,
		created:  time.Now().Unix(),
		stream:   o.Stream && !o.pooling,
		pooling:  o.pooling,
		progress: make(chan struct{}, 1),
	}
	for _, tokens := range o.prompts {
		if err := e.checkLength(len(tokens), valueOr(o.maxTokens, 1)); err != nil {
			return nil, err
		}
		seed := prompt.Hash(tokens)
		for i := range n {
			c := &choice{job: j, index: len(j.choices), billed: i == 0}
			c.answer, c.truncated = e.answer(o, seed, e.cfg.ContextLength-len(tokens))
			c.request = sim.Request{
				PromptTokens: len(tokens),
				OutputTokens: len(c.answer.Tokens),
				Blocks:       prompt.Blocks(valueOr(o.CacheSalt, ""), e.cfg.BlockSize, tokens, c.answer.Tokens),
				Priority:     e.priority(o.Priority),
			}
			j.choices = append(j.choices, c)
			seed++
		}
	}
	return j, nil
}

func (e *Engine) checkModel(name string) error {
	if name != "" && name != e.cfg.Model {
		return errorf(http.StatusNotFound, "The model `%s` does not exist.", name)
	}
	return nil
}

func (e *Engine) checkLength(input, output int) error {
	const tooLong = "This model's maximum context length is %d tokens"
	var err *apiError
	switch limit := e.cfg.ContextLength; {
	case input == 0:
		return invalidf("The prompt cannot be empty.")
	case input >= limit:
		err = invalidf(tooLong+". However, your request has %d input tokens. Please reduce the length of the input messages.",
			limit, input)
	case output > limit-input:
		err = invalidf("'max_tokens' or 'max_completion_tokens' is too large: %d. "+tooLong+" and your request has %d input tokens.",
			output, limit, input)
	default:
		return nil
	}
	err.cause = causeContextLength
	return err
}

// answer writes an answer of at most room tokens, and reports whether a limit
// ended it.
func (e *Engine) answer(o order, seed uint64, room int) (answer prompt.Answer, truncated bool) {
	limit := valueOr(o.maxTokens, room)
	switch {
	case o.pooling:
		return prompt.Text(seed, 1), false
	case o.tool != nil:
		call := prompt.ToolCall(*o.tool)
		return call.Truncate(min(limit, len(call.Tokens))), limit < len(call.Tokens)
	case o.IgnoreEOS, o.maxTokens != nil && e.cfg.OutputTokens <= 0:
		return prompt.Text(seed, limit), true
	default:
		natural := cmp.Or(max(e.cfg.OutputTokens, 0), defaultOutputTokens)
		return prompt.Text(seed, min(limit, natural)), limit < natural
	}
}

// priority turns a request's priority into the model's, where lower runs first.
func (e *Engine) priority(asked *float64) float64 {
	switch {
	case !e.cfg.PriorityScheduling:
		return 0
	case e.cfg.TensorRT:
		return -valueOr(asked, 0.5)
	default:
		return valueOr(asked, 0)
	}
}

func (j *job) outputTokens() (total int) {
	for _, c := range j.choices {
		total += c.request.OutputTokens
	}
	return total
}

// tally is a count of tokens, before any API has given it a shape.
type tally struct{ prompt, cached, output int }

// tally counts a finished job.
func (j *job) tally() tally {
	t := tally{output: j.outputTokens()}
	for _, c := range j.choices {
		if c.billed {
			t.prompt += c.request.PromptTokens
			t.cached += c.sequence.Cached()
		}
	}
	return t
}

// tally counts a choice that has told n tokens, and generated at least one.
func (c *choice) tally(n int) tally {
	return tally{prompt: c.request.PromptTokens, cached: c.sequence.Cached(), output: n}
}

// countToken adds the token that was just generated to stats.
func (c *choice) countToken(stats *Stats) {
	if c.billed && c.sequence.Generated() == 1 {
		stats.PromptTokens += c.request.PromptTokens
		stats.CachedTokens += c.sequence.Cached()
	}
	if !c.job.pooling {
		stats.GeneratedTokens++
	}
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
