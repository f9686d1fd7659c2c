package gateway

import (
	"context"

	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

// background starts work that lasts until ctx ends, and restarts it after a panic. Shutdown waits for it.
func (g *Gateway) background(ctx context.Context, task string, work func(context.Context)) {
	g.workers.Go(func() { supervise.Run(ctx, g.log, task, func() { work(ctx) }) })
}

// A supervisor calls work again after each panic, for as long as the gateway lives.
type supervisor func(task string, work func())

func (g *Gateway) supervise(task string, work func()) { supervise.Run(g.life, g.log, task, work) }
