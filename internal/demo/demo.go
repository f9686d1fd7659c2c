// Package demo runs the real gateway in front of simulated engines, with
// traffic and a generated past, so that it can be seen at work on a machine with no GPU.
package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/server"
)

// drainWait is how long a user's own open requests may hold up the end.
const drainWait = 2 * time.Second

// Options say how to run the demo.
type Options struct {
	Clock    clock.Clock // dates the history and the gateway's records; nil is the system's
	Place    config.Overrides
	History  time.Duration // how much past to generate; 0 is none
	Duration time.Duration // how long the live traffic lasts; 0 is until the context ends
}

// Run runs the demo until ctx ends. Without a data directory of its own, it
// uses a temporary one, so that made-up traffic never enters a real ledger.
func Run(ctx context.Context, options Options, out, log io.Writer) (err error) {
	options.Clock = cmp.Or(options.Clock, clock.System)
	overrides := options.Place
	if overrides.DataDir == "" {
		if overrides.DataDir, err = os.MkdirTemp("", "sluice-demo-"); err != nil {
			return err
		}
		defer os.RemoveAll(overrides.DataDir)
	}
	if overrides.Listen, err = chooseAddress(overrides.Listen, "127.0.0.1:4100", "--listen"); err != nil {
		return err
	}
	if overrides.AdminListen, err = chooseAddress(overrides.AdminListen, "127.0.0.1:4101", "--admin-listen"); err != nil {
		return err
	}

	env := &environment{overrides: overrides, Teams: newTeams()}
	defer env.stopEngines()
	if err := env.startEngines(); err != nil {
		return err
	}
	// An admin port that others can reach needs a token.
	if !config.IsLoopback(overrides.AdminListen) {
		env.Token = newSecret("admin")
	}
	if err := env.prepareLedger(ctx, options.History, options.Clock.Now().UTC(), log); err != nil || ctx.Err() != nil {
		return err
	}
	gateway, err := server.Start(server.Options{Source: env, Log: log, Clock: options.Clock})
	if err != nil {
		return err
	}
	defer func() {
		drain, cancel := context.WithTimeout(context.Background(), drainWait)
		defer cancel()
		err = errors.Join(err, gateway.Stop(drain))
	}()

	screen := newScreen(options.Clock, out, gateway, env)
	defer screen.close()
	screen.welcome()
	ctx, stopTraffic := context.WithCancel(ctx)
	if options.Duration > 0 {
		defer time.AfterFunc(options.Duration, stopTraffic).Stop()
	}
	var traffic sync.WaitGroup
	for _, team := range env.Teams {
		traffic.Go(func() { team.send(ctx, options.Clock, gateway.URL) })
	}
	err = screen.showMeters(ctx)
	stopTraffic()
	traffic.Wait()
	return cmp.Or(err, screen.showLastMeters())
}

// chooseAddress returns the given address, else the usual one, else any free port.
// One that is taken is reported now, and not after the history has been generated.
func chooseAddress(given, usual, flag string) (string, error) {
	address := cmp.Or(given, usual)
	listener, err := net.Listen("tcp", address)
	switch {
	case err == nil:
		return address, listener.Close()
	case given == "":
		return "127.0.0.1:0", nil
	case errors.Is(err, syscall.EADDRINUSE):
		return "", fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	return given, nil // if it is malformed, the configuration says how
}

func newSecret(name string) string { return "demo-" + name + "-" + strings.ToLower(rand.Text()[:12]) }
