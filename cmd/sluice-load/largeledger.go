package main

import (
	"context"
	"errors"

	"github.com/sluice-gateway/sluice/loadtest/largeledger"
)

type largeLedgerCommand struct {
	DataDir  string `arg:"" type:"path" help:"Where to keep the made-up ledger, at about 1.6 KB a record. One from an earlier run is used again."`
	Sluice   string `default:"sluice" placeholder:"PATH" help:"The sluice program (default: beside this one, else on PATH)."`
	Records  int    `default:"10000000" help:"Records to make up."`
	Timezone string `default:"UTC" help:"The gateway's time zone."`
	Export   string `default:"csv" enum:"csv,parquet,none" help:"Form of the export: ${enum}."`
	Format   string `default:"table" enum:"table,json" help:"Form of the results: ${enum}."`
}

func (c *largeLedgerCommand) Validate() error {
	if c.Records < 1 {
		return errors.New("--records must be positive")
	}
	return nil
}

// Run prints the results. A missed target is a result, and not a failure.
func (c *largeLedgerCommand) Run(ctx context.Context, con console) error {
	report, err := largeledger.Run(ctx, largeledger.Options{Sluice: c.Sluice, DataDir: c.DataDir, Records: c.Records, Zone: c.Timezone, Export: c.Export, Log: con.log})
	if err != nil {
		return err
	}
	return con.print(c.Format, report)
}
