// Package replay sends workloads to OpenAI-compatible servers in real time.
//
// The loop is open: a conversation starts at its time however slow the server
// is, so overload shows as it would in production. Nothing is retried.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

const defaultTimeout = 5 * time.Minute

// Source is a workload and the client that sends it.
type Source struct {
	Workload workload.Workload
	// URLs take requests in turn. Each is a base URL, with or without its /v1.
	URLs     []string
	AtRandom bool // picks a URL at random for each request
	Model    string
	Key      string
	Header   http.Header

	Unstreamed float64 // the share of conversations that are not streamed
	// IgnoreEOS asks a real engine for answers of the planned length. Hosted providers refuse it.
	IgnoreEOS bool
}

// Options are what the sources of a run share. The zero value is ready.
type Options struct {
	// Speed is for engines that were sped up by this factor. The plan runs as
	// much faster, and times are reported as they would be at speed 1.
	Speed float64
	// Timeout bounds one request, in real time.
	Timeout time.Duration
	// Progress is told of requests that have ended or will never be sent. It is called concurrently.
	Progress func(requests int)
	// Transport replaces the network.
	Transport http.RoundTripper
}

// Run plays the sources side by side from one start, and returns the observations
// of each in order of sending. A conversation stops at a turn with no answer.
// If ctx ends first, it returns the requests that had ended, and ctx's error.
func Run(ctx context.Context, o Options, sources ...Source) ([][]result.Observation, error) {
	o.Speed, o.Timeout = cmp.Or(o.Speed, 1), cmp.Or(o.Timeout, defaultTimeout)
	if o.Progress == nil {
		o.Progress = func(int) {}
	}
	if o.Transport == nil {
		transport := newTransport()
		defer transport.CloseIdleConnections()
		o.Transport = transport
	}
	players := make([]*player, len(sources))
	for i, source := range sources {
		var err error
		if players[i], err = newPlayer(o, source); err != nil {
			return nil, err
		}
	}
	start := time.Now()
	var playing sync.WaitGroup
	for _, p := range players {
		p.start = start
		playing.Go(func() { p.play(ctx) })
	}
	playing.Wait()
	observations := make([][]result.Observation, len(players))
	for i, p := range players {
		slices.SortFunc(p.observations, func(a, b result.Observation) int { return cmp.Compare(a.Sent, b.Sent) })
		observations[i] = p.observations
	}
	return observations, ctx.Err()
}

func newTransport() *http.Transport {
	// This is under vLLM's 5 s, so that no request meets a connection as it closes.
	const keepIdle = 4 * time.Second
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableCompression: true,
		MaxIdleConnsPerHost: 1024, IdleConnTimeout: keepIdle,
	}
}

// Endpoint returns where chat requests go for a base URL.
func Endpoint(base string) (string, error) {
	u, err := url.Parse(base)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("%q is not a URL like http://127.0.0.1:4100/v1", base)
	}
	u.Path = cmp.Or(strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/chat/completions"), "/v1") + "/chat/completions"
	return u.String(), nil
}

// player plays one source.
type player struct {
	Options
	Source
	endpoints []string
	start     time.Time
	sent      atomic.Uint64

	mu           sync.Mutex
	observations []result.Observation
}

func newPlayer(o Options, source Source) (*player, error) {
	if len(source.URLs) == 0 {
		return nil, errors.New("a source has no URL")
	}
	p := &player{Options: o, Source: source}
	for _, base := range source.URLs {
		endpoint, err := Endpoint(base)
		if err != nil {
			return nil, err
		}
		p.endpoints = append(p.endpoints, endpoint)
	}
	return p, nil
}

func (p *player) play(ctx context.Context) {
	var conversations sync.WaitGroup
	defer conversations.Wait()
	for i, c := range p.Workload {
		due := p.start.Add(p.real(c.Start))
		if !clock.Sleep(ctx, time.Until(due)) {
			return
		}
		conversations.Go(func() { p.converse(ctx, c, due, workload.Streamed(i, p.Unstreamed)) })
	}
}

func (p *player) converse(ctx context.Context, c workload.Conversation, due time.Time, streamed bool) {
	var answers []string
	for i, turn := range c.Turns {
		due = due.Add(p.real(turn.Think))
		if !clock.Sleep(ctx, time.Until(due)) {
			return
		}
		observation, answer := p.ask(ctx, p.request(c.Prompt(answers), turn, streamed), due)
		if observation.End != result.Answered && ctx.Err() != nil {
			return // the run was interrupted, which is no fault of the server's
		}
		p.mu.Lock()
		p.observations = append(p.observations, observation)
		p.mu.Unlock()
		if observation.End != result.Answered {
			p.Progress(len(c.Turns) - i)
			return
		}
		p.Progress(1)
		answers, due = append(answers, answer), time.Now()
	}
}

func (p *player) real(planned time.Duration) time.Duration {
	return time.Duration(float64(planned) / p.Speed)
}

func (p *player) reported(measured time.Duration) time.Duration {
	return time.Duration(float64(measured) * p.Speed)
}
