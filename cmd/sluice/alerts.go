package main

import (
	"fmt"
	"io"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/status"
)

// printAlerts is the part of status about burn alerts, and the webhooks that carry them.
func printAlerts(w io.Writer, state status.Status) {
	if dropped := state.Ledger.DroppedEntries; dropped > 0 {
		fmt.Fprintf(w, "  PROBLEM: %d entries of the audit log were dropped\n", dropped)
	}
	for _, hook := range state.Webhooks {
		fmt.Fprintf(w, "webhook %s: %d sent, %d waiting, %d dropped\n", hook.Name, hook.Sent, hook.Queued, hook.Dropped)
		if hook.Problem != "" {
			fmt.Fprintf(w, "  FAILING since %s: %s\n", hook.FailingSince.Format(time.RFC3339), hook.Problem)
		}
	}
	for _, alert := range state.Alerts {
		fmt.Fprintf(w, "ALERT: class %s has been burning its %s error budget since %s\n  %s\n",
			alert.Class, alert.Objective, alert.Since.Format(time.RFC3339), alert.Burn)
	}
}
