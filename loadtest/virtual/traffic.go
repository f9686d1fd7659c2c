package virtual

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/loadtest/internal/prompt"
	"github.com/sluice-gateway/sluice/loadtest/internal/sim"
	"github.com/sluice-gateway/sluice/loadtest/workload"
	"github.com/sluice-gateway/sluice/meter"
)

const model = "sim"

// Traffic is a workload with every request worked out, for any number of runs.
// That is possible because a simulated answer depends on its prompt alone.
type Traffic struct {
	seed      uint64
	blockSize int
	plan      workload.Workload
	requests  [][]request // by conversation and turn
}

// request keeps what the engine knows apart from what the gateway knows.
type request struct {
	engine      sim.Request
	fingerprint cache.Fingerprint
	bodyBytes   int
}

// Prepare tokenises each request as the simulated engine does, and fingerprints
// it as the gateway does, with no standardising. The seed breaks ties in runs.
func Prepare(ctx context.Context, w workload.Workload, seed uint64, blockSize int) (*Traffic, error) {
	t := &Traffic{seed: seed, blockSize: sim.Config{BlockSize: blockSize}.WithDefaults().BlockSize, plan: w}
	var reader promptReader
	for _, c := range w {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		var answers []string
		requests := make([]request, len(c.Turns))
		for i, turn := range c.Turns {
			p := c.Prompt(answers)
			tokens := render(p)
			answer := prompt.Text(prompt.Hash(tokens), turn.OutputTokens)
			answers = append(answers, answer.String())
			requests[i].engine = sim.Request{
				PromptTokens: len(tokens), OutputTokens: turn.OutputTokens,
				Blocks: prompt.Blocks("", t.blockSize, tokens, answer.Tokens),
			}
			if err := reader.read(&requests[i], p); err != nil {
				return nil, fmt.Errorf("fingerprint a request: %w", err)
			}
		}
		t.requests = append(t.requests, requests)
	}
	return t, nil
}

func render(p workload.Prompt) []prompt.Token {
	var c prompt.Conversation
	for _, tool := range p.Tools {
		c.Tools = append(c.Tools, prompt.Tool(tool.Function))
	}
	for _, m := range p.Messages {
		c.Messages = append(c.Messages, prompt.Message{Role: m.Role, Parts: []prompt.Part{{Text: m.Content}}})
	}
	return c.Render()
}

// promptReader sees prompts as the gateway does: as bytes, whose tokens it
// estimates from the usage of earlier ones.
type promptReader struct {
	request   wire.Request
	estimator meter.Estimator
}

// read fills in what the gateway would know of a request.
func (r *promptReader) read(into *request, p workload.Prompt) error {
	body, err := json.Marshal(struct {
		Model string `json:"model"`
		workload.Prompt
	}{model, p})
	if err != nil {
		return err
	}
	if err := r.request.Scan(wire.Chat, body); err != nil {
		return err
	}
	into.bodyBytes = len(body)
	into.fingerprint.Take(&r.request, cache.Scope{Model: model}, cache.TokenRates{PerByte: r.estimator.PromptTokensPerByte()})
	size, _ := r.request.Prompt.Size()
	r.estimator.LearnPrompt(size, int64(into.engine.PromptTokens))
	return nil
}
