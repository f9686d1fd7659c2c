package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/demo"
	"github.com/sluice-gateway/sluice/internal/server"
	"github.com/sluice-gateway/sluice/internal/server/source"
)

// placeFlags say where the gateway listens and keeps its data.
type placeFlags struct {
	Listen      string `placeholder:"ADDRESS" help:"The application port (127.0.0.1:4100)."`
	AdminListen string `placeholder:"ADDRESS" help:"The admin port (127.0.0.1:4101)."`
	DataDir     string `placeholder:"DIR" help:"Where the journal and the ledger are kept (sluice-data; for the demo, a temporary folder)."`
}

func (p placeFlags) overrides() config.Overrides {
	return config.Overrides{Listen: p.Listen, AdminListen: p.AdminListen, DataDir: p.DataDir}
}

type serveCommand struct {
	Config  string     `xor:"source" placeholder:"FILE" help:"The configuration file."`
	Backend []string   `xor:"source" sep:"none" placeholder:"URL" help:"A backend, in place of a file. Repeat it for more; those with the same model form a pool."`
	Place   placeFlags `embed:""`

	Standardize *config.StandardizeMode `enum:"off,safe,auto" placeholder:"MODE" help:"How far to tidy prompts, for every model and team: ${enum} (as configured, or safe)."`
}

func (s *serveCommand) Run(ctx context.Context, env environment) error {
	from, err := s.configSource()
	if err != nil {
		return err
	}
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	defer signal.Stop(reloads)
	// A log whose reader has gone must not end the gateway.
	signal.Ignore(syscall.SIGPIPE)

	gateway, err := server.StartOnceWritten(ctx, server.Options{Source: from, Log: env.log, Clock: env.clock})
	if err != nil {
		return err
	}
	for err == nil && ctx.Err() == nil {
		select {
		case <-reloads:
			_ = gateway.Reload("SIGHUP") // Reload has logged any error
		case err = <-gateway.Failed():
		case <-ctx.Done():
		}
	}
	// A second signal cuts the drain short.
	draining, stop := signal.NotifyContext(context.Background(), stopSignals...)
	defer stop()
	return errors.Join(err, gateway.Stop(draining))
}

func (s *serveCommand) configSource() (server.Source, error) {
	overrides := s.Place.overrides()
	if s.Standardize != nil {
		overrides.Standardize = *s.Standardize
	}
	if s.Config != "" {
		return &source.File{Path: s.Config, Overrides: overrides}, nil
	}
	if len(s.Backend) == 0 {
		return nil, usageError{errors.New("serve needs --config FILE or --backend URL; to try it without a backend, run: sluice demo")}
	}
	from := &source.Backends{Overrides: overrides}
	for _, text := range s.Backend {
		url, err := config.ParseURL(text)
		if err != nil {
			return nil, usageError{fmt.Errorf("--backend: %w", err)}
		}
		from.URLs = append(from.URLs, url)
	}
	return from, nil
}

type demoCommand struct {
	Duration string     `placeholder:"D" help:"How long to run, such as 30s (until Ctrl-C)."`
	History  string     `placeholder:"D" default:"91d" help:"How much history to generate (91d; 0 for none). A ledger that has records gets none."`
	Place    placeFlags `embed:""`
}

func (d *demoCommand) Run(ctx context.Context, env environment) (err error) {
	options := demo.Options{Place: d.Place.overrides()}
	if d.Duration != "" {
		if options.Duration, err = config.ParseDuration(d.Duration); err != nil {
			return usageError{fmt.Errorf("--duration: %w", err)}
		}
		options.Duration = max(options.Duration, 1) // 0s ends at once
	}
	if options.History, err = config.ParseDuration(d.History); err != nil {
		return usageError{fmt.Errorf("--history: %w", err)}
	}
	if options.History > demo.LongestHistory {
		return usageError{fmt.Errorf("--history: %q is too long; the most is %.0fd", d.History, demo.LongestHistory.Hours()/24)}
	}
	// If the output's reader goes, the demo must still live to remove its data.
	signal.Ignore(syscall.SIGPIPE)
	return demo.Run(ctx, options, env.out, env.log)
}
