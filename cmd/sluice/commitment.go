package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/finops/sheet"
)

type commitmentFlags struct {
	CommittedRate     string `placeholder:"R" help:"With commitment: dollars for a committed GPU-hour."`
	OnDemandRate      string `placeholder:"D" help:"With commitment: dollars for a GPU-hour on demand."`
	Growth            string `placeholder:"G" help:"With commitment: multiply demand by this, as in 1.2."`
	CommittedGPUs     string `name:"committed-gpus" placeholder:"N" help:"With commitment: the GPUs that are committed now (from the bill)."`
	TargetUtilisation string `placeholder:"U" help:"With commitment: the share of its time that a GPU should be busy (0.7)."`
	Demand            string `placeholder:"FILE" help:"With commitment: read hour,gpus from this table, and no ledger."`
	Decimal           string `enum:",point,comma" default:"" placeholder:"point|comma" help:"With --demand: the decimal mark, if the file leaves it open."`
}

// addTo returns a report's query with the terms that were given.
func (f *commitmentFlags) addTo(query url.Values) url.Values {
	for name, value := range map[string]string{
		"committed_rate": f.CommittedRate, "on_demand_rate": f.OnDemandRate, "growth": f.Growth,
		"committed_gpus": f.CommittedGPUs, "target_utilisation": f.TargetUtilisation,
	} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}

// adviseOnFile prints the commitment report with neither a ledger nor a gateway.
func (r *reportCommand) adviseOnFile(env environment) error {
	if r.Name != report.CommitmentReport || len(r.By) > 0 || r.Team+r.Model != "" || r.Period != (periodFlags{}) || r.Terms.TargetUtilisation != "" {
		return usageError{errors.New("--demand goes with the commitment report, and not with --by, --team, --model, --from, --to or --target-utilisation")}
	}
	var request report.Request
	if err := request.ReadCommitment(r.Terms.addTo(url.Values{})); err != nil {
		return usageError{err}
	}
	if r.Ledger.Config != "" {
		cfg, err := config.LoadForReports(r.Ledger.Config)
		if err != nil {
			return err
		}
		if cfg.Fleet != nil {
			request.DefaultTo(*cfg.Fleet)
		}
	}
	if err := request.Commitment.Check(); err != nil {
		return usageError{err}
	}
	file, err := os.Open(r.Terms.Demand)
	if err != nil {
		return err
	}
	defer file.Close()
	demand, err := report.ReadDemand(file, sheet.Options{Decimal: sheet.DecimalMark(r.Terms.Decimal)})
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	advice, err := request.Commitment.AdviseAll(demand)
	if err != nil {
		return usageError{err}
	}
	var text bytes.Buffer
	if err := request.Commitment.Report(advice).Write(&text, r.Format); err != nil {
		return usageError{err}
	}
	return r.write(env, text.Bytes())
}
