package replay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

type chatRequest struct {
	Model string `json:"model"`
	workload.Prompt
	MaxTokens     int             `json:"max_tokens"`
	IgnoreEOS     bool            `json:"ignore_eos,omitempty"`
	Stream        bool            `json:"stream,omitempty"`
	StreamOptions json.RawMessage `json:"stream_options,omitempty"`
}

func (p *player) request(prompt workload.Prompt, turn workload.Turn, streamed bool) chatRequest {
	r := chatRequest{Model: p.Model, Prompt: prompt, MaxTokens: turn.OutputTokens, IgnoreEOS: p.IgnoreEOS, Stream: streamed}
	if streamed {
		r.StreamOptions = json.RawMessage(`{"include_usage":true}`)
	}
	return r
}

// ask sends one request, and returns what came of it with the answer's text.
func (p *player) ask(ctx context.Context, chat chatRequest, due time.Time) (result.Observation, string) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	request, err := p.encode(ctx, chat)
	sent := time.Now()
	r := reply{observation: result.Observation{Sent: p.reported(sent.Sub(p.start)), Lag: sent.Sub(due), Streamed: chat.Stream}}
	if err == nil {
		err = r.fetch(p.Transport, request)
	}
	o := &r.observation
	if err != nil {
		o.End, o.Problem, r.last = cmp.Or(o.End, result.Failed), p.describe(err), time.Now()
	}
	if o.Streamed && !r.first.IsZero() {
		o.TTFT = p.reported(r.first.Sub(sent))
	}
	o.Total = p.reported(r.last.Sub(sent))
	return *o, r.text.String()
}

func (p *player) encode(ctx context.Context, chat chatRequest) (*http.Request, error) {
	body, err := json.Marshal(chat)
	if err != nil {
		return nil, err
	}
	turn := p.sent.Add(1) - 1
	if p.AtRandom {
		turn = rand.New(rand.NewPCG(turn, 0)).Uint64()
	}
	endpoint := p.endpoints[turn%uint64(len(p.endpoints))]
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if p.Key != "" {
		request.Header.Set("Authorization", "Bearer "+p.Key)
	}
	for name, values := range p.Header {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	request.Host = request.Header.Get("Host") // net/http ignores the header
	return request, nil
}

// describe returns the same text for errors that have the same cause, so that they can be counted.
func (p *player) describe(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("no whole answer within %v", p.Timeout)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		anonymous := *op
		anonymous.Source = nil // the local port differs every time
		return anonymous.Error()
	}
	return err.Error()
}
