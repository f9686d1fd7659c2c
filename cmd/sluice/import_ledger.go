package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/move"
)

type ledgerImport struct {
	Source string `arg:"" name:"data-dir" help:"The data directory that has the SQLite ledger. It is left as it is."`
	Config string `xor:"target" placeholder:"FILE" help:"A configuration whose ledger is the PostgreSQL to import into."`
	Ledger string `xor:"target" placeholder:"URL" help:"The PostgreSQL to import into (SLUICE_LEDGER)."`
}

func (l *ledgerImport) Run(ctx context.Context, env environment) error {
	target := ledger.Location{URL: cmp.Or(l.Ledger, os.Getenv(ledgerVariable)), Clock: env.clock}
	if l.Config != "" {
		cfg, err := config.LoadForReports(l.Config)
		if err != nil {
			return err
		}
		target.URL = cfg.Ledger
	}
	if target.URL == "" {
		return usageError{errors.New("name the PostgreSQL to import into: give --ledger URL, or --config FILE with ledger set in it")}
	}
	if err := target.Create(); err != nil {
		return err
	}
	reader, err := target.OpenReader()
	if err != nil {
		return err
	}
	defer reader.Close()
	shown := time.Now()
	moved, err := move.Run(ctx, reader.Editor("anonymous"), l.Source, state.MergeRules, func(done move.Progress) {
		if time.Since(shown) >= restateProgressEvery {
			fmt.Fprintf(env.log, "imported %d of %d records\n", done.Read, done.Records)
			shown = time.Now()
		}
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(env.out, moved)
	return err
}
