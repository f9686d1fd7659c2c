package auditlog

import (
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

func TestWaitingEntriesAreBounded(t *testing.T) {
	var q Queue
	for range maxPending + 2 {
		q.Add(audit.Entry{})
	}
	if waiting, dropped := len(q.Pending()), q.Dropped(); waiting != maxPending || dropped != 2 {
		t.Errorf("%d wait and %d were dropped", waiting, dropped)
	}
}
