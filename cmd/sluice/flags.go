package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
)

// adminFlags say how to reach a running gateway.
type adminFlags struct {
	Admin string `env:"SLUICE_ADMIN" placeholder:"URL" help:"The gateway's admin port (http://127.0.0.1:4101)."`
	Token string `env:"SLUICE_TOKEN" help:"An admin token."`
}

func (f *adminFlags) client() *admin.Client {
	return admin.NewClient(cmp.Or(f.Admin, "http://127.0.0.1:4101"), f.Token)
}

// ledgerVariable can name the ledger in place of --ledger, which keeps its password off the command line.
const ledgerVariable = "SLUICE_LEDGER"

// ledgerFlags say how to reach a ledger: through a gateway, on disk, or in PostgreSQL.
type ledgerFlags struct {
	Gateway  adminFlags `embed:""`
	DataDir  string     `placeholder:"DIR" help:"Use this data directory, with or without a running gateway."`
	Ledger   string     `placeholder:"URL" help:"Use this PostgreSQL ledger (SLUICE_LEDGER, if no other ledger or gateway is named)."`
	Config   string     `placeholder:"FILE" help:"Use the ledger that this configuration names, by its time zone and its settings for reports."`
	Timezone string     `placeholder:"ZONE" help:"With --data-dir, --ledger or --config: the zone of dates and days (the gateway's, or the configuration's)."`

	create bool // make a ledger where there is none
}

// open returns a client of the ledger, and the function that closes it.
func (f *ledgerFlags) open(ctx context.Context, c clock.Clock) (client *admin.Client, done func(), err error) {
	if f.DataDir+f.Config+f.Ledger+f.Gateway.Admin == "" {
		f.Ledger = os.Getenv(ledgerVariable)
	}
	if f.DataDir+f.Config+f.Ledger == "" {
		if f.Timezone != "" {
			return nil, nil, usageError{errors.New("--timezone goes with --data-dir or --config, or with --ledger; a gateway uses its own")}
		}
		client = f.Gateway.client()
		return client, client.Close, nil
	}
	cfg := new(config.Config)
	if f.Config != "" {
		if cfg, err = config.LoadForReports(f.Config); err != nil {
			return nil, nil, err
		}
	}
	if f.Timezone != "" {
		if cfg.Timezone, err = time.LoadLocation(f.Timezone); err != nil {
			return nil, nil, usageError{fmt.Errorf("--timezone: %w; write a name such as Asia/Tokyo", err)}
		}
	}
	location := ledger.Location{DataDir: cmp.Or(f.DataDir, cfg.DataDir), URL: cmp.Or(f.Ledger, cfg.Ledger), Clock: c}
	if f.create {
		if err := location.Create(); err != nil {
			return nil, nil, err
		}
	}
	reader, err := location.OpenReader()
	if err != nil {
		return nil, nil, err
	}
	if cfg.Timezone == nil {
		if cfg.Timezone, err = reader.Zone(ctx); err != nil {
			return nil, nil, errors.Join(err, reader.Close())
		}
	}
	return admin.NewLocalClient(reader, cfg, c), func() { reader.Close() }, nil
}

// periodFlags bound what is read from a ledger.
type periodFlags struct {
	From string `placeholder:"T" help:"The first moment to include: a date, or an RFC 3339 time."`
	To   string `placeholder:"T" help:"The first moment to leave out."`
}
