package virtual

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestTheAgendaFiresTimersInOrder(t *testing.T) {
	var a agenda
	var fired []string
	note := func(name string) func() {
		return func() { fired = append(fired, fmt.Sprint(name, " at ", a.Now().Sub(epoch))) }
	}
	moved := a.AfterFunc(time.Second, note("moved"))
	stopped := a.AfterFunc(time.Second, note("stopped"))
	a.AfterFunc(2*time.Second, note("first"))
	a.AfterFunc(2*time.Second, func() {
		note("second")()
		a.AfterFunc(-time.Second, note("overdue"))
	})
	if !moved.Reset(time.Hour) || !stopped.Stop() || stopped.Stop() {
		t.Error("Reset and Stop must report whether the timer was set")
	}
	for a.advance() {
	}
	if want := []string{"first at 2s", "second at 2s", "overdue at 2s", "moved at 1h0m0s"}; !slices.Equal(fired, want) {
		t.Errorf("fired %q, want %q", fired, want)
	}
}
