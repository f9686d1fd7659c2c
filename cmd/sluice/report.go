package main

import (
	"context"
	"net/url"
)

type reportCommand struct {
	Name   string      `arg:"" enum:"${reports}" help:"The report: ${reports}."`
	By     []string    `placeholder:"COLUMN" help:"Group by these: org, product, team, key, model, backend, class, endpoint, template, holdout, cause, hour, day, week, month, quarter (team,model)."`
	Period periodFlags `embed:""`
	Format string      `enum:"table,json,csv" default:"table" help:"table, json or csv."`
	Ledger ledgerFlags `embed:""`
}

func (r *reportCommand) Run(ctx context.Context, c console) error {
	client, done, err := r.Ledger.open()
	if err != nil {
		return err
	}
	defer done()
	text, err := client.Report(ctx, r.Name, url.Values{"by": r.By, "from": {r.Period.From}, "to": {r.Period.To}, "format": {r.Format}})
	if err != nil {
		return err
	}
	_, err = c.out.Write(text)
	return err
}
