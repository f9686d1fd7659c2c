package server

import (
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/webhook"
)

// unsentEvents is in the data directory and not the ledger, which may be out of reach along with the webhooks.
var unsentEvents = ledger.Note[[]webhook.Unsent]{File: "webhooks.pending"}

// resumeWebhooks queues the events that the last run could not send.
func (r *recorder) resumeWebhooks() {
	unsent, _, err := unsentEvents.Load(r.store)
	if unsent != nil {
		r.webhooks.Resume(*unsent)
		err = unsentEvents.Remove(r.store)
	}
	if err != nil {
		r.log.Warn("can't take up the webhooks' waiting events", "error", err)
	}
}

func (r *recorder) leaveUnsent() {
	if unsent := r.webhooks.Unsent(); len(unsent) > 0 {
		if err := unsentEvents.Save(r.store, unsent); err != nil {
			r.log.Error("the webhooks' waiting events are lost; sluice audit has them", "error", err)
		}
	}
}
