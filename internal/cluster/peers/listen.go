package peers

import (
	"context"
	"encoding/json"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/redis/go-redis/v9"
)

// deafAfter is how long a subscription may bring nothing, not even the gateway's own heartbeat, before it is replaced.
const deafAfter = 2 * time.Second

func (b *Bus) listen(ctx context.Context) {
	for ctx.Err() == nil {
		if err := b.subscribe(ctx); ctx.Err() == nil {
			b.link.Doubt()
			b.noteProblem(err)
			clock.Sleep(ctx, heartbeat)
		}
	}
}

// subscribe hears messages until the subscription fails.
func (b *Bus) subscribe(ctx context.Context) error {
	subscription := b.link.Client.Subscribe(ctx, b.channel)
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { subscription.Close() })()
	for {
		received, err := subscription.ReceiveTimeout(ctx, deafAfter)
		if err != nil {
			return err
		}
		switch received := received.(type) {
		case *redis.Subscription:
			b.mu.Lock()
			b.greet = true
			b.mu.Unlock()
			b.Soon()
		case *redis.Message:
			var m message
			if json.Unmarshal([]byte(received.Payload), &m) == nil && m.From != "" {
				b.hear(&m, time.Now())
			}
		}
	}
}

func (b *Bus) watch(ctx context.Context) {
	for ctx.Err() == nil {
		clock.Sleep(ctx, heartbeat/2)
		b.review(time.Now())
	}
}
