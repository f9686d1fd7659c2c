package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/sluice-gateway/sluice/internal/finops/report"
)

type reportCommand struct {
	Name   string      `arg:"" enum:"${reports}" help:"The report: ${reports}."`
	By     []string    `placeholder:"COLUMN" help:"Group by these: ${groupings} (team,model). slo takes class, team and the periods."`
	Team   string      `help:"Only this team's. Not for commitment."`
	Model  string      `help:"Only this model's. Not for commitment."`
	Period periodFlags `embed:""`
	Format string      `enum:"table,json,csv,html" default:"table" help:"table, json or csv. The packet is html unless json or csv is asked for."`
	Output string      `short:"o" placeholder:"FILE" help:"Write to this file, and not to standard output."`
	Ledger ledgerFlags `embed:""`

	FailOnBreach bool `help:"With slo: exit 1 if an objective is in breach."`

	Terms commitmentFlags `embed:""`
}

func (r *reportCommand) Run(ctx context.Context, env environment) error {
	if r.FailOnBreach && r.Name != report.SLO {
		return usageError{errors.New("--fail-on-breach goes with the slo report")}
	}
	if r.Terms.Decimal != "" && r.Terms.Demand == "" {
		return usageError{errors.New("--decimal goes with --demand")}
	}
	if r.Name == report.Packet && r.Format == "table" {
		r.Format = "html"
	}
	if r.Terms.Demand != "" {
		return r.adviseOnFile(env)
	}
	client, done, err := r.Ledger.open(ctx, env.clock)
	if err != nil {
		return err
	}
	defer done()
	query := url.Values{"by": r.By, "team": {r.Team}, "model": {r.Model}, "from": {r.Period.From}, "to": {r.Period.To}, "format": {r.Format}}
	text, verdict, err := client.JudgedReport(ctx, r.Name, r.Terms.addTo(query))
	if err != nil {
		return err
	}
	if err := r.write(env, text); err != nil || !r.FailOnBreach {
		return err
	}
	switch {
	case verdict == nil:
		return errors.New("the reply does not say whether an objective is in breach; a proxy may have removed its headers")
	case verdict.Breached > 0:
		return fmt.Errorf("objectives in breach: %d of %d", verdict.Breached, verdict.Judged)
	case verdict.Judged == 0:
		fmt.Fprintln(env.log, "No call in this period had an objective, so none is in breach.")
	}
	return nil
}

func (r *reportCommand) write(env environment, text []byte) error {
	if r.Output != "" && r.Output != "-" {
		return os.WriteFile(r.Output, text, 0o666)
	}
	_, err := env.out.Write(text)
	return err
}
