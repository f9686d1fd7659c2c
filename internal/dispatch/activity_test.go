package dispatch

import (
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/policy"
)

func TestADrainedReplicaIsInServiceOnlyWhileItHasWork(t *testing.T) {
	now := newManualClock()
	g := newGateway(t, parse(t, oneSlot), Options{Clock: now})
	replica := g.Activity()[0]
	assignment, err := g.Admit(t.Context(), g.request("standard"), nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := g.SetDrain(policy.Drain{Backend: replica.Name, Drained: true}); err != nil {
		t.Fatal(err)
	}
	now.now = now.now.Add(time.Second)
	assignment.Release(Result{})

	if !replica.Read().Healthy {
		t.Error("it was out of service while it had work")
	}
	now.now = now.now.Add(time.Second)
	if replica.Read().Healthy {
		t.Error("it is in service with no work left")
	}
}
