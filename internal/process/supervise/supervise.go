// Package supervise keeps a panic in background work from ending the process.
//
// Every goroutine and timer of a gateway that outlives a request runs under
// [Run] or [Try]. The work must release its locks with defer, and keep what it
// has yet to do outside its own stack, so that the next run can take it up.
package supervise

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
)

// The pause before a restart doubles from the shortest to the longest, so that a lasting fault can't spin.
const (
	shortestPause = 100 * time.Millisecond
	longestPause  = 30 * time.Second
)

const panicMessage = "a background task panicked; please report this bug"

// PanicError is a panic that was recovered.
type PanicError struct {
	Task  string
	Value string
}

func (p *PanicError) Error() string { return fmt.Sprintf("%s panicked: %s", p.Task, p.Value) }

// Try calls work once. If it panics, Try logs that with the stack and returns a [*PanicError].
func Try(log *slog.Logger, task string, work func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			summary, relayed, _ := strings.Cut(fmt.Sprint(value), "\n")
			err = &PanicError{Task: task, Value: summary}
			log.Error(panicMessage, "error", err, "stack", relayed+string(debug.Stack()))
		}
	}()
	work()
	return nil
}

// Run calls work, and calls it again after each panic. It returns once work
// has returned, or has panicked and ctx has ended.
func Run(ctx context.Context, log *slog.Logger, task string, work func()) {
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		if Try(log, task, work) == nil {
			return
		}
		if time.Since(began) > 2*longestPause {
			pause = shortestPause // it ran for a long time, so this is a new fault
		}
		if !clock.Sleep(ctx, pause) {
			return
		}
	}
}
