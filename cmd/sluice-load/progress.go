package main

import (
	"os"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress shows how many of so many requests have ended: as a bar on a
// terminal, and elsewhere as a log line now and then. Drawing has a goroutine of
// its own, so that a slow terminal delays no request.
func (con console) progress(total int) (advance func(int), finish func()) {
	every, wipe := 30*time.Second, func() {}
	show := func(done int64) { con.log.Info("replaying", "ended", done, "requests", total) }
	if file, ok := con.status.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		bar := progressbar.NewOptions(total, progressbar.OptionSetWriter(file), progressbar.OptionSetDescription("requests"),
			progressbar.OptionShowCount(), progressbar.OptionFullWidth())
		// A bar that can't be drawn is no reason to stop.
		every, show, wipe = 200*time.Millisecond, func(done int64) { _ = bar.Set64(done) }, func() { _ = bar.Clear() }
	}
	var done atomic.Int64
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(every); ; {
			select {
			case <-tick:
				show(done.Load())
			case <-stop:
				wipe()
				return
			}
		}
	}()
	return func(n int) { done.Add(int64(n)) }, func() { close(stop); <-stopped }
}
