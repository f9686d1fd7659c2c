package admin

import (
	"bufio"
	"cmp"
	"fmt"
	"net/http"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/exports"
	"github.com/sluice-gateway/sluice/internal/finops/fleet"
	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
)

// exportRoutes stream the ledger as CSV or Parquet files.
type exportRoutes struct {
	reader *ledger.Reader
	config func() *config.Config
}

func (h exportRoutes) addTo(routes *router) {
	routes.handleForTeams("GET /api/v1/exports/focus", config.Viewer, h.exporting("focus", exports.FOCUS))
	routes.handleForTeams("GET /api/v1/exports/records", config.Viewer, h.exporting("records", exports.Records, searchParameters...))
}

const exportChunk = 64 << 10

var exportFormats = map[string]struct {
	newWriter   sheet.Format
	contentType string
}{
	"csv":     {sheet.CSV, contentTypes["csv"]},
	"parquet": {sheet.Parquet, "application/vnd.apache.parquet"},
}

func (h exportRoutes) exporting(name string, export exports.Export, more ...string) teamHandler {
	return func(w http.ResponseWriter, r *http.Request, caller config.Token) error {
		params, err := teamParameters(r, caller, append([]string{"model", "from", "to", "format"}, more...)...)
		if err != nil {
			return err
		}
		request := exports.Request{Only: rollup.Filter{Team: params.Get("team"), Model: ledgerModelName(h.config(), params.Get("model"))}, Zone: h.config().Timezone}
		if request.Search, err = readSearch(params); err != nil {
			return err
		}
		request.Complete = fleet.NewPricer(h.reader).Price
		if request.From, request.To, err = readPeriod(params, h.config().Timezone); err != nil {
			return err
		}
		extension := cmp.Or(params.Get("format"), "csv")
		format, known := exportFormats[extension]
		if !known {
			return badRequest("format", "An export's format is csv or parquet.")
		}

		reply := &download{ResponseWriter: w, name: name + "." + extension, contentType: format.contentType}
		chunks := bufio.NewWriterSize(reply, exportChunk)
		table := format.newWriter(chunks, export.Columns)
		if err = export.Write(r.Context(), h.reader, request, table); err == nil {
			err = cmp.Or(table.Close(), chunks.Flush())
		}
		if err != nil && reply.begun {
			abort(w, r, err)
			return nil
		}
		return err
	}
}

// download sets a file's headers when its first byte is written. Until then, an error can still be sent as a
// normal reply.
type download struct {
	http.ResponseWriter
	name, contentType string
	begun             bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.begun {
		d.begun = true
		d.Header().Set("Content-Type", d.contentType)
		d.Header().Set("Content-Disposition", fmt.Sprintf("attachment; filename=%q", d.name))
	}
	return d.ResponseWriter.Write(p)
}
