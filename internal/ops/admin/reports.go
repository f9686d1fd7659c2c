package admin

import (
	"bytes"
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// reportRoutes serve the reports.
type reportRoutes struct {
	reader *ledger.Reader
	config func() *config.Config
	clock  clock.Clock
}

func (h reportRoutes) addTo(routes *router) {
	routes.handleForTeams("GET /api/v1/reports/{name}", config.Viewer, h.report)
}

// A report's verdict is sent in headers, so that it is there whatever the format.
const (
	judgedHeader   = "X-Sluice-Objectives-Judged"
	breachedHeader = "X-Sluice-Objectives-Breached"
)

func (h reportRoutes) report(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	name := r.PathValue("name")
	definition, known := report.Lookup(name)
	if !known {
		return wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no report %.50q. The reports are: %s.", name, strings.Join(report.Names(), ", "))
	}
	if caller.Team != "" && definition.FleetOnly {
		return errNeedsFleetToken(caller)
	}
	params, err := teamParameters(r, caller, append([]string{"model", "by", "from", "to", "format"}, report.CommitmentParameters...)...)
	if err != nil {
		return err
	}
	for _, term := range report.CommitmentParameters {
		if params.Has(term) && !definition.TakesCommitment {
			return badRequest(term, "%s goes with the commitment report and the packet.", term)
		}
	}
	request := report.Request{Now: h.clock.Now(), Zone: h.config().Timezone, Targets: h.config().Targets(), Plan: h.config().Fleet, Config: h.config()}
	request.Only, request.Confined = rollup.Filter{Team: params.Get("team"), Model: ledgerModelName(h.config(), params.Get("model"))}, caller.Team != ""
	request.By = strings.FieldsFunc(strings.Join(params["by"], ","), func(c rune) bool { return c == ',' || c == ' ' })
	if request.From, request.To, err = readPeriod(params, h.config().Timezone); err != nil {
		return err
	}
	if err := request.ReadCommitment(params); err != nil {
		return err
	}
	result, err := report.Run(r.Context(), h.reader, name, request)
	if err != nil {
		return err
	}
	format := cmp.Or(params.Get("format"), definition.DefaultFormat, "json")
	var text bytes.Buffer
	if err := result.Write(&text, format); err != nil {
		return err
	}
	if verdict := result.Verdict; verdict != nil {
		w.Header().Set(judgedHeader, strconv.Itoa(verdict.Judged))
		w.Header().Set(breachedHeader, strconv.Itoa(verdict.Breached))
	}
	w.Header().Set("Content-Type", contentTypes[format])
	_, _ = text.WriteTo(w) // a caller that has left needs no error
	return nil
}
