package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
)

type backupCommand struct {
	File    string `arg:"" help:"The file to write, which must be new."`
	DataDir string `xor:"ledger" placeholder:"DIR" help:"The data directory, with or without a running gateway."`
	Config  string `xor:"ledger" placeholder:"FILE" help:"In its place, a configuration that names the data directory."`
}

func (b *backupCommand) Run(ctx context.Context, env environment) error {
	if b.DataDir+b.Config == "" {
		return usageError{errors.New("backup needs --data-dir DIR or --config FILE")}
	}
	if b.Config != "" {
		cfg, err := config.LoadForReports(b.Config)
		if err != nil {
			return err
		}
		if cfg.Ledger != "" {
			return sqldb.ErrNoBackup
		}
		b.DataDir = cfg.DataDir
	}
	reader, err := ledger.OpenReader(b.DataDir)
	if errors.Is(err, ledger.ErrElsewhere) {
		return sqldb.ErrNoBackup
	} else if err != nil {
		return err
	}
	defer reader.Close()
	if err := reader.Backup(ctx, b.File); err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.out, "Wrote %s. To restore it, stop the gateway, remove ledger.db-wal and ledger.db-shm, and copy it over ledger.db.\n"+
		"Keep the rest of the data directory, which has the revocations and the spending since the backup.\n", b.File)
	return err
}
