package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"log/slog"

	"github.com/sluice-gateway/sluice/internal/backend/discovery"
	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/backend/probe"
	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/observe"
)

type checkCommand struct {
	Config string `required:"" placeholder:"FILE" help:"The configuration file."`
	Probe  bool   `help:"Also look up the names to discover, and try each backend, its GPU exporter, Redis and PostgreSQL. Trying a prefix cache takes a few requests of one token, or a few dozen if teams are kept apart."`
}

func (k *checkCommand) Run(ctx context.Context, env environment) error {
	cfg, err := config.Load(k.Config, config.Overrides{})
	if err := errors.Join(err, observe.CheckEnvironment()); err != nil {
		return err
	}
	for _, warning := range slices.Concat(cfg.Warnings, observe.EnvironmentWarnings(), isolationWarnings(cfg, k.Probe)) {
		fmt.Fprintf(env.out, "warning: %s\n", warning)
	}
	fmt.Fprintf(env.out, "%s is valid: %s, %s\n", k.Config, english.Plural(len(cfg.Models), "model", ""), english.Plural(len(cfg.Teams), "team", ""))
	if !k.Probe {
		return nil
	}
	cfg, failed := probeNames(ctx, env.out, cfg)
	for _, model := range cfg.Models {
		for _, backend := range model.Backends {
			finding := probe.Backend(ctx, cfg, model, backend)
			fmt.Fprintf(env.out, "%s: %s on %s: %s\n", finding.Severity, model.Name, backend.Name, printable(finding.Text))
			if finding.Severity == probe.Failure {
				failed++
			}
		}
	}
	probeExporters(ctx, env.out, cfg)
	err = errors.Join(probeRedis(ctx, env.out, cfg.Redis), probeLedger(ctx, env.out, cfg.Ledger))
	if failed > 0 {
		err = errors.Join(err, errors.New(english.Plural(failed, "backend", "")+" failed"))
	}
	return err
}

func probeRedis(ctx context.Context, out io.Writer, settings *config.Redis) error {
	if settings == nil {
		return nil
	}
	took, err := redislink.Probe(ctx, settings)
	if err == nil {
		fmt.Fprintf(out, "ok: redis (%s) runs a script in %s; requests wait up to %s\n", settings, took.Round(10*time.Microsecond), settings.Timeout)
	}
	return err
}

func probeLedger(ctx context.Context, out io.Writer, url string) error {
	if url == "" {
		return nil
	}
	name, current, err := sqldb.Probe(ctx, url)
	if err != nil {
		return err
	}
	tables := "the first gateway to start will set up its tables"
	if current {
		tables = "its tables are up to date"
	}
	fmt.Fprintf(out, "ok: the ledger (%s) can be written, and %s\n", name, tables)
	return nil
}

// isolationWarnings names the backends whose caches can't be kept apart, as far
// as the file shows. A probe finds out for itself.
func isolationWarnings(cfg *config.Config, probing bool) (warnings []string) {
	for _, model := range cfg.Models {
		for _, backend := range model.Entries() {
			kind := engine.KindOf(backend.Engine, engine.Catalog{})
			if probing || backend.Engine == "" || kind.MayHonourSalt || model.IsolateCache == config.Shared {
				continue
			}
			problem := kind.SharingProblem(engine.Saltings{}, model.Standardize.Mode != config.StandardizeOff)
			warnings = append(warnings, fmt.Sprintf("%s on %s: %s", model.Name, backend.Name, problem))
		}
	}
	return warnings
}

// probeNames returns the configuration with the replicas that its names stand for, and how many lookups failed.
func probeNames(ctx context.Context, w io.Writer, cfg *config.Config) (expanded *config.Config, failed int) {
	var finder discovery.Finder
	finder.Resolve(ctx, cfg, slog.New(slog.DiscardHandler))
	for _, lookup := range finder.Describe() {
		severity := probe.OK
		if lookup.Problem != "" {
			severity, failed = probe.Failure, failed+1
		} else if lookup.Addresses == 0 {
			severity = probe.Warning
		}
		fmt.Fprintf(w, "%s: %s\n", severity, describeLookup(lookup))
	}
	return finder.Expand(cfg), failed
}

// probeExporters tries the exporter of each replica that has one.
func probeExporters(ctx context.Context, w io.Writer, cfg *config.Config) {
	var exporters probe.Exporters
	tried := map[config.URL]bool{}
	for _, model := range cfg.Models {
		for _, backend := range model.Backends {
			if backend.GPU == nil || backend.GPU.DCGM == "" || tried[backend.URL] {
				continue
			}
			tried[backend.URL] = true
			finding := exporters.Try(ctx, backend.GPU)
			fmt.Fprintf(w, "%s: the GPUs of %s: %s\n", finding.Severity, backend.Name, printable(finding.Text))
		}
	}
}
