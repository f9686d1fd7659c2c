package supervise

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestATaskIsRestartedUntilItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tally Tally
		var logged strings.Builder
		log := slog.New(tally.Watch(slog.NewTextHandler(&logged, nil))).With("backend", "a")
		runs := 0
		Run(t.Context(), log, "sweeping", func() {
			runs++
			if runs < 3 {
				panic("no broom")
			}
		})
		if tasks := tally.Tasks(); runs != 3 || len(tasks) != 1 || tasks[0].Task != "sweeping" || tasks[0].Panics != 2 || tasks[0].Error != "no broom" {
			t.Errorf("after %d runs, the tally is %+v", runs, tasks)
		}
		for _, want := range []string{"level=ERROR", "sweeping panicked: no broom", "supervise_test.go"} {
			if !strings.Contains(logged.String(), want) {
				t.Errorf("the log lacks %q:\n%s", want, &logged)
			}
		}
	})
}

func TestATaskThatAlwaysPanicsNeitherSpinsNorOutlivesItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		began, runs := time.Now(), 0
		Run(ctx, slog.New(slog.DiscardHandler), "sweeping", func() {
			runs++
			panic("no broom")
		})
		if took := time.Since(began); runs < 20 || runs > 30 || took != 10*time.Minute {
			t.Errorf("it ran %d times in %v, want about twice a minute for ten minutes", runs, took)
		}
	})
}

func TestAHelpersPanicReachesTheTaskThatWaitsForIt(t *testing.T) {
	err := Try(slog.New(slog.DiscardHandler), "sweeping", func() {
		var relay Relay
		var helpers sync.WaitGroup
		helpers.Go(func() {
			defer relay.Catch()
			panic("no broom")
		})
		helpers.Wait()
		relay.Raise()
	})
	if err == nil || err.Error() != "sweeping panicked: no broom" {
		t.Errorf("got %v", err)
	}
}
