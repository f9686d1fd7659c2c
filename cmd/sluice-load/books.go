package main

import (
	"context"
	"errors"

	"github.com/sluice-gateway/sluice/loadtest/books"
	"github.com/sluice-gateway/sluice/loadtest/result"
)

type booksCommand struct {
	DataDir  string `arg:"" type:"path" help:"Where to keep the made-up ledger, at about 1.6 KB a record. One from an earlier run is used again."`
	Sluice   string `default:"sluice" placeholder:"PATH" help:"The sluice program (default: beside this one, else on PATH)."`
	Records  int    `default:"10000000" help:"Records to make up."`
	Timezone string `default:"UTC" help:"The gateway's time zone."`
	Export   string `default:"csv" enum:"csv,parquet,none" help:"Form of the export: ${enum}."`
	Format   string `default:"table" enum:"table,json" help:"Form of the results: ${enum}."`
}

func (c *booksCommand) Validate() error {
	if c.Records < 1 {
		return errors.New("--records must be positive")
	}
	return nil
}

// Run prints the results. A missed target is a result, and not a failure.
func (c *booksCommand) Run(ctx context.Context, con console) error {
	report, err := books.Run(ctx, books.Options{Sluice: c.Sluice, DataDir: c.DataDir, Records: c.Records, Zone: c.Timezone, Export: c.Export, Log: con.log})
	if err != nil {
		return err
	}
	if c.Format == "json" {
		return result.WriteJSON(con.out, report)
	}
	return report.WriteTable(con.out)
}
