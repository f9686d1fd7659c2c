// Package peers carries news between gateways, over one Redis channel.
//
// Each gateway publishes what it has done in numbered batches, a few
// milliseconds apart, and an empty one now and then to show that it lives. No
// request waits for any of this. Delivery is not assured: a gateway that misses
// a batch, or hears none for a moment, drops the sender's load and asks for the
// whole of it again.
package peers

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

const (
	heartbeat = 200 * time.Millisecond
	// gapPerGateway spaces a gateway's batches, so that together they send at most a thousand a second.
	gapPerGateway = time.Millisecond
	// A gateway that has started waits so long to hear itself, and then so long for the others' answers.
	echoWait, answerWait = 300 * time.Millisecond, 50 * time.Millisecond
)

// ID names one run of a gateway.
type ID string

// Host is the gateway that a Bus serves. Its methods must not block.
type Host interface {
	// Tell returns what has happened since it was last called. It may make the batch whole unasked.
	Tell(whole bool) News
	// Replicas names those that have a Cache.
	Replicas() []string
	Cache(replica string) *Cache

	// Hear takes in another gateway's news. InStep is false if earlier news
	// of its seats is missing, and they have been lost.
	Hear(from ID, news *News, inStep bool)
	// Lose forgets a gateway's seats and its queues.
	Lose(ID)
	// Count says how many gateways there are, and of how many the load is known. Both include this one.
	Count(all, known int)
}

// message is a batch as it travels.
type message struct {
	From ID     `json:"from"`
	Name string `json:"name"`
	Seq  uint64 `json:"seq"`

	Hello      bool `json:"hello,omitempty"` // it wants a whole batch of everyone
	Wants      []ID `json:"wants,omitempty"` // or of these
	WantsCache ID   `json:"wants_cache,omitempty"`
	Goodbye    bool `json:"goodbye,omitempty"`

	News
}

// Bus is one gateway's part in the exchange. It is safe for concurrent use.
type Bus struct {
	link    *redislink.Link
	channel string
	id      ID
	name    string
	log     *slog.Logger
	host    Host

	soon    chan struct{}
	echoed  chan struct{} // closed when it has first heard itself
	stop    context.CancelFunc
	workers sync.WaitGroup
	seq     uint64 // of the last batch; only speak uses it

	mu sync.Mutex
	roster
}

// New returns a Bus that does nothing until it is started.
func New(link *redislink.Link, name string, log *slog.Logger) *Bus {
	return &Bus{
		link: link, channel: link.Channel("news"), id: ID(rand.Text()[:12]), name: name, log: log,
		soon: make(chan struct{}, 1), echoed: make(chan struct{}), roster: roster{peers: map[ID]*peer{}},
	}
}

// Start waits a moment for the other gateways' state. Close must then be called.
func (b *Bus) Start(host Host) {
	var ctx context.Context
	ctx, b.stop = context.WithCancel(context.Background())
	b.host = host
	for task, work := range map[string]func(context.Context){"hearing peers": b.listen, "telling peers": b.speak, "watching peers": b.watch} {
		b.workers.Go(func() { supervise.Run(ctx, b.log, task, func() { work(ctx) }) })
	}
	select {
	case <-b.echoed:
		time.Sleep(answerWait)
	case <-time.After(echoWait):
	}
}

// Soon says that the host has something to tell. It never blocks.
func (b *Bus) Soon() {
	select {
	case b.soon <- struct{}{}:
	default:
	}
}

// Close sends the last news, and says goodbye.
func (b *Bus) Close() {
	b.stop()
	b.workers.Wait()
}

func (b *Bus) speak(ctx context.Context) {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for {
		select {
		case <-b.soon:
		case <-beat.C:
		case <-ctx.Done():
		}
		b.seq++ // first, so that a batch that is lost to a panic leaves a gap, and the others ask for the whole
		m := b.compose(time.Now())
		m.Seq, m.Goodbye = b.seq, ctx.Err() != nil
		rest := gapPerGateway * time.Duration(b.link.Gateways())
		if !b.publish(&m) {
			rest = heartbeat
		}
		if m.Goodbye {
			return
		}
		clock.Sleep(ctx, rest)
	}
}

func (b *Bus) compose(now time.Time) message {
	m := message{From: b.id, Name: b.name}
	whole, replica := b.fillIn(&m, now)
	if m.News = b.host.Tell(whole); replica != "" {
		m.Cache = b.host.Cache(replica)
		b.Soon() // for the next
	}
	return m
}

func (b *Bus) publish(m *message) (sent bool) {
	text, err := json.Marshal(m)
	if err == nil {
		// The link's own timeouts bound this, and the goodbye must outlive the Bus's context.
		err = b.link.Client.Publish(context.Background(), b.channel, text).Err()
	}
	if err != nil {
		b.link.Doubt()
		b.noteProblem(err)
	}
	return err == nil
}
