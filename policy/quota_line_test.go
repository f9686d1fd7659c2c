package policy

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestALineGivesUpWhenItStandsStillOrPatienceEnds(t *testing.T) {
	for moving, want := range map[bool]time.Duration{false: standstill, true: 25 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var line Line
			began := time.Now()
			line.Wait(t.Context(), 25*time.Second, func(Crowd) bool {
				if moving && time.Since(began)%(5*time.Second) == 0 {
					line.moved.Store(time.Now().UnixNano())
				}
				return false
			})
			same(t, "the wait", time.Since(began), want)
			same(t, "left in the line", line.Crowd(time.Now()).Waiting, 0)
		})
	}
}

func TestARequestSharesSoonerIfAnAnswerHasEndedMeanwhile(t *testing.T) {
	for ended, want := range map[bool]time.Duration{false: shareBlindlyAfter, true: shareAfter} {
		synctest.Test(t, func(t *testing.T) {
			var line Line
			began := time.Now()
			if ended {
				time.AfterFunc(time.Millisecond, line.NoteSettled)
			}
			line.Wait(t.Context(), time.Minute, func(crowd Crowd) bool { return crowd.Share })
			same(t, "the wait", time.Since(began), want)
		})
	}
}

func TestALineIsServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var line Line
		var waiters sync.WaitGroup
		room, served := make(chan struct{}, 1), make(chan int, 5)
		for place := range cap(served) {
			waiters.Go(func() {
				line.Wait(t.Context(), time.Minute, func(Crowd) bool {
					select {
					case <-room:
						served <- place
						return true
					default:
						return false
					}
				})
			})
			synctest.Wait()
		}
		for place := range cap(served) {
			room <- struct{}{}
			line.NoteSettled()
			same(t, "who is served", <-served, place)
		}
		waiters.Wait()
	})
}

func TestStalledStreamsShareOneAllowanceOfTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var line Line
		never := func() bool { return false }
		same(t, "one alone", line.Stall(t.Context(), 0, never), mostStall)
		same(t, "one that has stalled before", line.Stall(t.Context(), mostStall, never), mostStall)
		line.stalled.Add(9)
		same(t, "one of ten", line.Stall(t.Context(), 0, never), mostStall/10)
	})
}
