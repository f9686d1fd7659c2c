// Package peers exchanges updates between gateways, over one Redis channel.
//
// Each gateway publishes what it has done in numbered updates, a few milliseconds
// apart, and an empty one now and then to show that it is alive. No request waits
// for any of this, so two gateways can both give away a replica's last slot.
//
// Delivery is not assured. A gateway that misses an update, or receives none for
// a moment, forgets the sender's load and asks for a whole update, which has all of it.
package peers

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

// These measure the network, and so always run on the system's clock.
const (
	// heartbeat is the longest time between a gateway's updates.
	heartbeat = 200 * time.Millisecond
	// gapPerGateway spaces a gateway's updates, so that all gateways together send at most a thousand a second.
	gapPerGateway = time.Millisecond
	// echoWait is how long a starting gateway waits to receive its own first message.
	echoWait = 300 * time.Millisecond
	// answerWait is how long it then waits for the others to send their state.
	answerWait = 50 * time.Millisecond
	// resubscribeAfter is how long a subscription may bring nothing, not even the gateway's own heartbeat, before it is replaced.
	resubscribeAfter = 2 * time.Second
)

// ID names one run of a gateway.
type ID string

// Host is the gateway that a Bus serves. Its methods must not block.
type Host interface {
	// Tell returns what has happened since it was last called. It may return a whole update unasked.
	Tell(whole bool) Update
	// Replicas returns the names of the replicas that have a Cache.
	Replicas() []string
	// Cache returns what a replica is believed to have cached.
	Cache(replica string) *Cache

	// Hear takes in another gateway's update. InStep is false if an earlier
	// update is missing, in which case the host has none of that gateway's assignments.
	Hear(from ID, update *Update, inStep bool)
	// Lose forgets a gateway's assignments and queues.
	Lose(ID)
	// Count says how many gateways there are, and how many of them have a known load. Both numbers include this one.
	Count(all, known int)
}

// message is an update as it travels, with what its sender asks of the others.
type message struct {
	From ID     `json:"from"`
	Name string `json:"name"`
	Seq  uint64 `json:"seq"`

	Hello      bool `json:"hello,omitempty"`       // asks every gateway for a whole update
	Wants      []ID `json:"wants,omitempty"`       // asks these gateways for a whole update
	WantsCache ID   `json:"wants_cache,omitempty"` // asks this gateway for the Cache of each replica
	Goodbye    bool `json:"goodbye,omitempty"`     // the sender is stopping

	Update
}

// Bus is one gateway's part in the exchange. It is safe for concurrent use.
type Bus struct {
	link    *redislink.Link
	channel string
	name    string
	log     *slog.Logger
	host    Host
	roster  *roster

	wake    chan struct{}
	stop    context.CancelFunc
	workers sync.WaitGroup
	seq     uint64 // the number of the last message; only send uses it

	mu        sync.Mutex
	announced Update // what has been announced since the last message
}

// New returns a Bus that does nothing until it is started.
func New(link *redislink.Link, name string, log *slog.Logger) *Bus {
	b := &Bus{link: link, channel: link.Channel("news"), name: name, log: log, wake: make(chan struct{}, 1)}
	b.roster = &roster{self: ID(rand.Text()[:12]), link: link, wake: b.Wake, echoed: make(chan struct{}), peers: map[ID]*peer{}}
	return b
}

// Start joins the exchange, and waits a moment for the other gateways' state. Close must then be called.
func (b *Bus) Start(host Host) {
	var ctx context.Context
	ctx, b.stop = context.WithCancel(context.Background())
	b.host, b.roster.host = host, host
	for task, work := range map[string]func(context.Context){"hearing peers": b.receive, "telling peers": b.send, "watching peers": b.watch} {
		b.workers.Go(func() { supervise.Run(ctx, b.log, task, func() { work(ctx) }) })
	}
	select {
	case <-b.roster.echoed:
		time.Sleep(answerWait)
	case <-time.After(echoWait):
	}
}

// Close sends the last update, and says goodbye.
func (b *Bus) Close() {
	b.stop()
	b.workers.Wait()
}

// Health describes the Bus.
func (b *Bus) Health() Health { return b.roster.health(time.Now()) }

// Wake says that the host has something to tell. It never blocks.
func (b *Bus) Wake() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// AnnounceControl adds changes of the control state to the next update. It does not block.
func (b *Bus) AnnounceControl(changes state.Set) {
	b.announce(func(next *Update) { next.Control.Add(&changes) })
}

// AnnounceResponse adds a stored response to the next update. It does not block.
func (b *Bus) AnnounceResponse(r Response) {
	b.announce(func(next *Update) { next.Responses = append(next.Responses, r) })
}

// AnnounceSeal adds a seal to the next update. It does not block.
func (b *Bus) AnnounceSeal(s Seal) {
	b.announce(func(next *Update) { next.Seals = append(next.Seals, s) })
}

func (b *Bus) announce(add func(next *Update)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	add(&b.announced)
	b.Wake()
}

// send publishes messages until ctx ends, and then a last one.
func (b *Bus) send(ctx context.Context) {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for {
		select {
		case <-b.wake:
		case <-beat.C:
		case <-ctx.Done():
		}
		b.seq++ // first, so that an update lost to a panic leaves a gap, and the others ask for a whole one
		m := b.compose(time.Now())
		m.Seq, m.Goodbye = b.seq, ctx.Err() != nil
		gap := gapPerGateway * time.Duration(b.link.Gateways())
		if err := b.publish(&m); err != nil {
			b.noteFailure(err)
			gap = heartbeat
		}
		if m.Goodbye {
			return
		}
		clock.Sleep(ctx, gap)
	}
}

func (b *Bus) compose(now time.Time) message {
	m := message{From: b.roster.self, Name: b.name}
	whole, cacheOf := b.roster.prepare(&m, now)
	m.Update = b.host.Tell(whole)
	if cacheOf != "" {
		m.Cache = b.host.Cache(cacheOf)
		b.Wake() // the next replica's cache goes in the next message
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	m.Control.Add(&b.announced.Control)
	m.Responses, m.Seals = b.announced.Responses, b.announced.Seals
	b.announced = Update{}
	return m
}

func (b *Bus) publish(m *message) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	// The link's own timeouts bound this, and the goodbye must outlive the Bus's context.
	return b.link.Client.Publish(context.Background(), b.channel, text).Err()
}

func (b *Bus) noteFailure(err error) {
	b.link.RefreshTopology()
	b.roster.noteProblem(err)
}

// receive stays subscribed until ctx ends.
func (b *Bus) receive(ctx context.Context) {
	for ctx.Err() == nil {
		if err := b.subscribe(ctx); ctx.Err() == nil {
			b.noteFailure(err)
			clock.Sleep(ctx, heartbeat)
		}
	}
}

// subscribe passes messages to the roster until the subscription fails.
func (b *Bus) subscribe(ctx context.Context) error {
	subscription := b.link.Client.Subscribe(ctx, b.channel)
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { subscription.Close() })()
	for {
		received, err := subscription.ReceiveTimeout(ctx, resubscribeAfter)
		if err != nil {
			return err
		}
		switch received := received.(type) {
		case *redis.Subscription:
			b.roster.subscribed()
		case *redis.Message:
			var m message
			if json.Unmarshal([]byte(received.Payload), &m) == nil && m.From != "" {
				b.roster.hear(&m, time.Now())
			}
		}
	}
}

// watch drops the gateways that have gone silent, and logs when an outage of Redis begins and ends.
func (b *Bus) watch(ctx context.Context) {
	for clock.Sleep(ctx, heartbeat/2) {
		switch changed, problem := b.roster.dropSilent(time.Now()); {
		case changed && problem != nil:
			b.log.Warn("can't hear the other gateways through Redis, so this one goes by its own load", "redis", b.link.Settings.String(), "error", problem)
		case changed:
			b.log.Info("Redis carries the gateways' updates again")
		}
	}
}
