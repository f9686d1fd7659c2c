package admin

import (
	"errors"
	"net/http"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/fleet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// recordRoutes serve single records, pages of them, and the tail of the ledger.
type recordRoutes struct {
	reader *ledger.Reader
	config func() *config.Config
}

func (h recordRoutes) addTo(routes *router) {
	routes.handleForTeams("GET /api/v1/records", config.Viewer, h.records)
	routes.handleForTeams("GET /api/v1/records/{id}", config.Viewer, h.record)
	routes.handleForTeams("GET /api/v1/tail", config.Viewer, h.tail)
}

func (h recordRoutes) records(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	query, err := h.recordQuery(r, caller)
	if err != nil {
		return err
	}
	page, err := h.reader.Records(r.Context(), query)
	if err != nil {
		return err
	}
	return h.writePriced(w, r, page.Data, page)
}

// writePriced fills in the records' GPU cost, and then writes reply, which must share their memory.
func (h recordRoutes) writePriced(w http.ResponseWriter, r *http.Request, records []meter.Record, reply any) error {
	if err := fleet.NewPricer(h.reader).Price(r.Context(), records); err != nil {
		return err
	}
	return writeJSON(w, reply)
}

// CursorEnd makes the tail route start at the ledger's present end.
const CursorEnd = "end"

func (h recordRoutes) tail(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	query, err := h.recordQuery(r, caller)
	if err == nil && query.Cursor == CursorEnd {
		query.Cursor, err = h.reader.TailCursor(r.Context())
	}
	if err != nil {
		return err
	}
	page, err := h.reader.Tail(r.Context(), query)
	if err != nil {
		return err
	}
	return h.writePriced(w, r, page.Data, page)
}

func (h recordRoutes) record(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	record, err := h.reader.Record(r.Context(), r.PathValue("id"))
	if errors.Is(err, ledger.ErrNotFound) || err == nil && !maySee(caller, record.Team) {
		return wire.Errorf(http.StatusNotFound, wire.CodeNotFound,
			"There is no record %.100q. A record can take 2 s to appear after its request ends.", r.PathValue("id"))
	} else if err != nil {
		return err
	}
	records := []meter.Record{record}
	return h.writePriced(w, r, records, &records[0])
}

func (h recordRoutes) recordQuery(r *http.Request, caller config.Token) (query ledger.Query, err error) {
	params, err := teamParameters(r, caller, append([]string{"model", "from", "to", "limit", "cursor"}, searchParameters...)...)
	if err != nil {
		return query, err
	}
	if query, err = readPageQuery(params, h.config()); err != nil {
		return query, err
	}
	query.Search, err = readSearch(params)
	return query, err
}
