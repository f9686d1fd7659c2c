package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/probe"
)

type checkCommand struct {
	Config string `required:"" placeholder:"FILE" help:"The configuration file."`
	Probe  bool   `help:"Also try each backend and its prefix cache, with two requests of one token."`
}

func (k *checkCommand) Run(ctx context.Context, c console) error {
	cfg, err := config.Load(k.Config, config.Overrides{})
	if err != nil {
		return err
	}
	for _, warning := range cfg.Warnings {
		fmt.Fprintf(c.out, "warning: %s\n", warning)
	}
	fmt.Fprintf(c.out, "%s is valid: %s, %s\n", k.Config, english.Plural(len(cfg.Models), "model", ""), english.Plural(len(cfg.Teams), "team", ""))
	if !k.Probe {
		return nil
	}
	failed := 0
	for _, model := range cfg.Models {
		for _, backend := range model.Backends {
			finding := probe.Backend(ctx, model.Name, backend)
			fmt.Fprintf(c.out, "%s: %s on %s: %s\n", finding.Severity, model.Name, backend.Name, printable(finding.Text))
			if finding.Severity == probe.Failure {
				failed++
			}
		}
	}
	if failed > 0 {
		return errors.New(english.Plural(failed, "backend", "") + " failed")
	}
	return nil
}
