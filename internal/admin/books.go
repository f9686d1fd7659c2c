package admin

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/fleet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/report"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// books are the routes that read the ledger.
type books struct {
	reader *ledger.Reader
	config func() *config.Config
}

func (b books) addTo(routes *router) {
	routes.handle("GET /api/v1/records", config.Viewer, b.records)
	routes.handle("GET /api/v1/records/{id}", config.Viewer, b.record)
	routes.handle("GET /api/v1/tail", config.Viewer, b.tail)
	routes.handle("GET /api/v1/reports/{name}", config.Viewer, b.report)
	routes.handle("GET /api/v1/audit", config.Viewer, b.audit)
	routes.handle("POST "+restatePath, config.Operator, b.restate)
	b.addImports(routes)
	b.addExports(routes)
}

func (b books) records(w http.ResponseWriter, r *http.Request, _ string) error {
	query, err := b.recordQuery(r)
	if err != nil {
		return err
	}
	page, err := b.reader.Records(r.Context(), query)
	if err != nil {
		return err
	}
	return b.writePriced(w, r, page.Data, page)
}

// writePriced gives some records their GPU cost, and writes the reply that holds them.
func (b books) writePriced(w http.ResponseWriter, r *http.Request, records []meter.Record, reply any) error {
	if err := fleet.NewPricer(b.reader, b.config().Timezone).Price(r.Context(), records); err != nil {
		return err
	}
	return writeJSON(w, reply)
}

// CursorEnd makes the tail route start at the ledger's present end.
const CursorEnd = "end"

func (b books) tail(w http.ResponseWriter, r *http.Request, _ string) error {
	query, err := b.recordQuery(r)
	if err == nil && query.Cursor == CursorEnd {
		query.Cursor, err = b.reader.TailCursor(r.Context())
	}
	if err != nil {
		return err
	}
	page, err := b.reader.Tail(r.Context(), query)
	if err != nil {
		return err
	}
	return b.writePriced(w, r, page.Data, page)
}

func (b books) record(w http.ResponseWriter, r *http.Request, _ string) error {
	record, err := b.reader.Record(r.Context(), r.PathValue("id"))
	if errors.Is(err, ledger.ErrNotFound) {
		return wire.Errorf(http.StatusNotFound, wire.CodeNotFound,
			"There is no record %.100q. A record can take 2 s to appear after its request ends.", r.PathValue("id"))
	} else if err != nil {
		return err
	}
	records := []meter.Record{record}
	return b.writePriced(w, r, records, &records[0])
}

// A report's verdict goes in headers, so that every format has it.
const (
	judgedHeader   = "X-Sluice-Objectives-Judged"
	breachedHeader = "X-Sluice-Objectives-Breached"
)

var contentTypes = map[string]string{
	"json": "application/json", "csv": "text/csv; charset=utf-8", "table": "text/plain; charset=utf-8", "html": "text/html; charset=utf-8",
}

func (b books) report(w http.ResponseWriter, r *http.Request, _ string) error {
	name := r.PathValue("name")
	if !slices.Contains(report.Names(), name) {
		return wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no report %.50q. The reports are: %s.", name, strings.Join(report.Names(), ", "))
	}
	params, err := parameters(r, append([]string{"by", "from", "to", "format"}, report.CommitmentParameters...)...)
	if err != nil {
		return err
	}
	request := report.Request{Zone: b.config().Timezone, Targets: b.config().Targets(), Plan: b.config().Fleet}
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

func (b books) recordQuery(r *http.Request) (query ledger.Query, err error) {
	params, err := parameters(r, "team", "model", "from", "to", "limit", "cursor")
	if err != nil {
		return query, err
	}
	return b.pageQuery(params)
}

func (b books) pageQuery(params url.Values) (query ledger.Query, err error) {
	query = ledger.Query{Team: params.Get("team"), Model: params.Get("model"), Cursor: params.Get("cursor")}
	for _, m := range b.config().Models {
		if slices.Contains(m.Aliases, query.Model) {
			query.Model = m.Name
		}
	}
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
	for name := range params {
		if !slices.Contains(known, name) {
			return nil, badRequest(name, "There is no parameter %.50q. This route takes: %s.", name, strings.Join(known, ", "))
		}
	}
	return params, nil
}
