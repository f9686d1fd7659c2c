package webhook

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// Unsent is an event that was still waiting when a [Notifier] closed. Its JSON is a stored format.
type Unsent struct {
	Webhook string      `json:"url_sha256"`
	Gateway string      `json:"gateway"`
	Entry   audit.Entry `json:"entry"`
	Queued  time.Time   `json:"queued"`
}

// Unsent returns the events that are still queued, in each webhook's order. Call it after Close.
func (n *Notifier) Unsent() (all []Unsent) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, h := range n.hooks {
		h.mu.Lock()
		for _, e := range h.queue {
			all = append(all, Unsent{h.digest(), e.gateway, e.entry, e.queued})
		}
		h.mu.Unlock()
	}
	return all
}

// Resume queues the events that an earlier run left, for the webhooks whose URL is unchanged. Call it before
// Notify.
func (n *Notifier) Resume(unsent []Unsent) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, h := range n.hooks {
		digest := h.digest()
		for _, u := range unsent {
			if u.Webhook == digest {
				h.enqueue(event{gateway: u.Gateway, entry: u.Entry, queued: u.Queued})
			}
		}
	}
}

// digest identifies the webhook on disk, where its URL must not be stored, since that is a secret.
func (h *hook) digest() string {
	sum := sha256.Sum256([]byte(h.url))
	return hex.EncodeToString(sum[:])
}
