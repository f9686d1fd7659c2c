package admin

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/fleet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

func (b books) records(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	query, err := b.recordQuery(r, caller)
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
	if err := fleet.NewPricer(b.reader).Price(r.Context(), records); err != nil {
		return err
	}
	return writeJSON(w, reply)
}

// CursorEnd makes the tail route start at the ledger's present end.
const CursorEnd = "end"

func (b books) tail(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	query, err := b.recordQuery(r, caller)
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

func (b books) record(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	record, err := b.reader.Record(r.Context(), r.PathValue("id"))
	if errors.Is(err, ledger.ErrNotFound) || err == nil && !sees(caller, record.Team) {
		return wire.Errorf(http.StatusNotFound, wire.CodeNotFound,
			"There is no record %.100q. A record can take 2 s to appear after its request ends.", r.PathValue("id"))
	} else if err != nil {
		return err
	}
	records := []meter.Record{record}
	return b.writePriced(w, r, records, &records[0])
}

func (b books) recordQuery(r *http.Request, caller config.Token) (query ledger.Query, err error) {
	params, err := teamParameters(r, caller, append([]string{"model", "from", "to", "limit", "cursor"}, searchParameters...)...)
	if err != nil {
		return query, err
	}
	if query, err = b.pageQuery(params); err != nil {
		return query, err
	}
	query.Search, err = readSearch(params)
	return query, err
}

var searchParameters = []string{"q", "result", "class", "backend", "miss_cause", "degraded", "within_slo"}

// readSearch takes any class or backend, since records outlive the configuration.
func readSearch(params url.Values) (s ledger.Search, err error) {
	s.Text, s.Class, s.Backend = strings.TrimSpace(params.Get("q")), params.Get("class"), params.Get("backend")
	s.Result = oneOf(params, "result", &err, meter.Answered, meter.Cancelled, meter.Rejected, meter.Invalid, meter.Failed)
	s.MissCause = string(oneOf(params, "miss_cause", &err, cache.Causes()...))
	s.Degraded = string(oneOf(params, "degraded", &err, policy.Trim, policy.Downshift))
	if within, unset := strconv.ParseBool(oneOf(params, "within_slo", &err, "true", "false")); unset == nil {
		s.WithinSLO = meter.Some(within)
	}
	return s, err
}

// oneOf reads a parameter that may be left out, and sets err if its value is not a valid one.
func oneOf[T ~string](params url.Values, name string, err *error, valid ...T) T {
	value := T(strings.ToLower(params.Get(name)))
	if value != "" && !slices.Contains(valid, value) {
		names := make([]string, len(valid))
		for i, v := range valid {
			names[i] = string(v)
		}
		*err = badRequest(name, "%s can't be %.50q. Choose from: %s.", name, params.Get(name), strings.Join(names, ", "))
	}
	return value
}
