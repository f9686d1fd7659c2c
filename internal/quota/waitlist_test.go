package quota

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/policy"
)

func TestAWaitListGivesUpWhenItStandsStillOrTimesOut(t *testing.T) {
	for moving, want := range map[bool]time.Duration{false: longestStandstill, true: 25 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			list := newWaitList(clock.System)
			began := time.Now()
			list.wait(t.Context(), 25*time.Second, func(policy.Contention) bool {
				if moving && time.Since(began)%(5*time.Second) == 0 {
					list.lastMoved.Store(time.Now().UnixNano())
				}
				return false
			})
			same(t, "the wait", time.Since(began), want)
			same(t, "left in the list", list.contention(time.Now()).Waiting, 0)
		})
	}
}

func TestARequestAcceptsACapSoonerIfAnAnswerHasEndedMeanwhile(t *testing.T) {
	for ended, want := range map[bool]time.Duration{false: capAnywayAfter, true: capAfter} {
		synctest.Test(t, func(t *testing.T) {
			list := newWaitList(clock.System)
			began := time.Now()
			if ended {
				time.AfterFunc(time.Millisecond, list.noteSettled)
			}
			list.wait(t.Context(), time.Minute, func(others policy.Contention) bool { return others.AcceptCap })
			same(t, "the wait", time.Since(began), want)
		})
	}
}

func TestAWaitListIsServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list := newWaitList(clock.System)
		var waiters sync.WaitGroup
		freed, served := make(chan struct{}, 1), make(chan int, 5)
		for position := range cap(served) {
			waiters.Go(func() {
				list.wait(t.Context(), time.Minute, func(policy.Contention) bool {
					select {
					case <-freed:
						served <- position
						return true
					default:
						return false
					}
				})
			})
			synctest.Wait()
		}
		for position := range cap(served) {
			freed <- struct{}{}
			list.noteSettled()
			same(t, "who is served", <-served, position)
		}
		waiters.Wait()
	})
}

func TestStalledStreamsShareOneAllowanceOfTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list := newWaitList(clock.System)
		never := func() bool { return false }
		same(t, "one alone", list.stall(t.Context(), 0, never), longestStall)
		same(t, "one that has stalled before", list.stall(t.Context(), longestStall, never), longestStall)
		list.stalled.Add(9)
		same(t, "one of ten", list.stall(t.Context(), 0, never), longestStall/10)
	})
}
