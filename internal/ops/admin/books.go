package admin

import (
	"bytes"
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// books are the routes that read the ledger.
type books struct {
	reader *ledger.Reader
	config func() *config.Config
}

func (b books) addTo(routes *router) {
	routes.handleForTeams("GET /api/v1/records", config.Viewer, b.records)
	routes.handleForTeams("GET /api/v1/records/{id}", config.Viewer, b.record)
	routes.handleForTeams("GET /api/v1/tail", config.Viewer, b.tail)
	routes.handleForTeams("GET /api/v1/reports/{name}", config.Viewer, b.report)
	routes.handleForTeams("GET /api/v1/audit", config.Viewer, b.audit)
	routes.handleForOperators("POST "+restatePath, b.restate)
	b.addImports(routes)
	b.addExports(routes)
}

// A report's verdict goes in headers, so that every format has it.
const (
	judgedHeader   = "X-Sluice-Objectives-Judged"
	breachedHeader = "X-Sluice-Objectives-Breached"
)

var contentTypes = map[string]string{
	"json": "application/json", "csv": "text/csv; charset=utf-8", "table": "text/plain; charset=utf-8", "html": "text/html; charset=utf-8",
}

func (b books) report(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	name := r.PathValue("name")
	if !slices.Contains(report.Names(), name) {
		return wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no report %.50q. The reports are: %s.", name, strings.Join(report.Names(), ", "))
	}
	if caller.Team != "" && name == report.CommitmentReport {
		return fleetOnly(caller)
	}
	params, err := teamParameters(r, caller, append([]string{"model", "by", "from", "to", "format"}, report.CommitmentParameters...)...)
	if err != nil {
		return err
	}
	for _, term := range report.CommitmentParameters {
		if params.Has(term) && name != report.CommitmentReport && name != report.Packet {
			return badRequest(term, "%s goes with the commitment report and the packet.", term)
		}
	}
	request := report.Request{Zone: b.config().Timezone, Targets: b.config().Targets(), Plan: b.config().Fleet, Config: b.config()}
	request.Only, request.Confined = ledger.Filter{Team: params.Get("team"), Model: b.ownName(params.Get("model"))}, caller.Team != ""
	request.By = strings.FieldsFunc(strings.Join(params["by"], ","), func(c rune) bool { return c == ',' || c == ' ' })
	if request.From, request.To, err = b.period(params); err != nil {
		return err
	}
	if err := request.ReadCommitment(params); err != nil {
		return err
	}
	table, err := report.Run(r.Context(), b.reader, name, request)
	if err != nil {
		return err
	}
	format := cmp.Or(params.Get("format"), "json")
	if name == report.Packet {
		format = cmp.Or(params.Get("format"), "html")
	}
	var text bytes.Buffer
	if err := table.Write(&text, format); err != nil {
		return err
	}
	if verdict := table.Verdict; verdict != nil {
		w.Header().Set(judgedHeader, strconv.Itoa(verdict.Judged))
		w.Header().Set(breachedHeader, strconv.Itoa(verdict.Breached))
	}
	w.Header().Set("Content-Type", contentTypes[format])
	_, _ = text.WriteTo(w) // a caller that has left needs no error
	return nil
}

// ownName returns the name that the ledger has a model under, which an alias is not.
func (b books) ownName(model string) string {
	for _, m := range b.config().Models {
		if slices.Contains(m.Aliases, model) {
			return m.Name
		}
	}
	return model
}

func (b books) pageQuery(params url.Values) (query ledger.Query, err error) {
	query = ledger.Query{Team: params.Get("team"), Model: b.ownName(params.Get("model")), Cursor: params.Get("cursor")}
	if limit := params.Get("limit"); limit != "" {
		if query.Limit, err = strconv.Atoi(limit); err != nil || query.Limit < 1 || query.Limit > ledger.MaxLimit {
			return query, badRequest("limit", "limit must be a number from 1 to %d.", ledger.MaxLimit)
		}
	}
	query.From, query.To, err = b.period(params)
	return query, err
}

func (b books) period(params url.Values) (from, to time.Time, err error) {
	zone := b.config().Timezone
	if from, err = report.ParseTime(params.Get("from"), zone); err != nil {
		return from, to, badRequest("from", "from: %v", err)
	}
	if to, err = report.ParseTime(params.Get("to"), zone); err != nil {
		return from, to, badRequest("to", "to: %v", err)
	}
	if !from.IsZero() && !to.IsZero() && from.After(to) {
		return from, to, badRequest("from", "from is after to. Swap them.")
	}
	return from, to, nil
}

// parameters refuses unknown ones: a misspelt filter would give everything, and look right.
func parameters(r *http.Request, known ...string) (url.Values, error) {
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest("", "The query is malformed: %v.", err)
	}
	for name, values := range params {
		if !slices.Contains(known, name) {
			return nil, badRequest(name, "There is no parameter %.50q. This route takes: %s.", name, strings.Join(known, ", "))
		}
		if text := strings.Join(values, " "); !utf8.ValidString(text) || strings.ContainsRune(text, 0) { // which PostgreSQL takes for no text
			return nil, badRequest(name, "%s must be UTF-8 text, without a NUL.", name)
		}
	}
	return params, nil
}
