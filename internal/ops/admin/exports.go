package admin

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/exports"
	"github.com/sluice-gateway/sluice/internal/finops/fleet"
	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
)

const exportChunk = 64 << 10

var exportFormats = map[string]struct {
	newWriter   sheet.Format
	contentType string
}{
	"csv":     {sheet.CSV, contentTypes["csv"]},
	"parquet": {sheet.Parquet, "application/vnd.apache.parquet"},
}

func (b books) addExports(routes *router) {
	routes.handleForTeams("GET /api/v1/exports/focus", config.Viewer, b.exporting("focus", exports.FOCUS))
	routes.handleForTeams("GET /api/v1/exports/records", config.Viewer, b.exporting("records", exports.Records, searchParameters...))
}

func (b books) exporting(name string, export exports.Export, more ...string) teamHandler {
	return func(w http.ResponseWriter, r *http.Request, caller config.Token) error {
		params, err := teamParameters(r, caller, append([]string{"model", "from", "to", "format"}, more...)...)
		if err != nil {
			return err
		}
		request := exports.Request{Only: ledger.Filter{Team: params.Get("team"), Model: b.ownName(params.Get("model"))}, Zone: b.config().Timezone}
		if request.Search, err = readSearch(params); err != nil {
			return err
		}
		request.Complete = fleet.NewPricer(b.reader).Price
		if request.From, request.To, err = b.period(params); err != nil {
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
		if err = export.Write(r.Context(), b.reader, request, table); err == nil {
			err = cmp.Or(table.Close(), chunks.Flush())
		}
		if err != nil && reply.begun {
			abort(w, r, err)
			return nil
		}
		return err
	}
}

// download sets a file's headers with its first byte, so that an error until then is an ordinary one.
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

// Export copies an export to out as it comes. After an error, out holds only a part.
func (c *Client) Export(ctx context.Context, name string, query url.Values, out io.Writer) error {
	response, err := c.patient().send(ctx, http.MethodGet, "/api/v1/exports/"+name+"?"+query.Encode(), nil, http.NoBody)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(out, response.Body); err != nil {
		return fmt.Errorf("the export was cut short, and is not complete: %w", err)
	}
	return nil
}
