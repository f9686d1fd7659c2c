package admin

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/imports"
	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// importRoutes load uploaded files into the ledger.
type importRoutes struct {
	reader *ledger.Reader
	config func() *config.Config
	clock  clock.Clock
}

func (h importRoutes) addTo(routes *router) {
	tableParameters := []string{"date_order", "decimal"}
	routes.handleForOperators("POST /api/v1/imports/bill", h.importing(imports.Bill, append(tableParameters, imports.BillParameters...)))
	routes.handleForOperators("POST /api/v1/imports/facts", h.importing(imports.Facts, tableParameters))
	routes.handleForOperators("POST /api/v1/imports/releases", h.importing(imports.Releases, tableParameters))
	routes.handleForOperators("POST /api/v1/imports/journal", h.importing(imports.Journal, nil))
}

// maxImports is how many imports of one kind may run at once. It bounds the memory that uploads take.
const maxImports = 4

func (h importRoutes) importing(load imports.Importer, known []string) handler {
	running := make(chan struct{}, maxImports)
	return func(w http.ResponseWriter, r *http.Request, who string) error {
		select {
		case running <- struct{}{}:
			defer func() { <-running }()
		default:
			w.Header().Set("Retry-After", "10")
			return wire.Errorf(http.StatusServiceUnavailable, wire.CodeOverloaded, "%d imports of this kind are running. Send this one when they have ended.", maxImports)
		}
		params, err := parameters(r, known...)
		if err != nil {
			return err
		}
		options, err := h.importOptions(params)
		if err != nil {
			return badRequest("", "%v", err)
		}
		summary, err := load(r.Context(), h.reader.Editor(who), uploads(r), options)
		// Read the rest of the upload. A client that is still sending would otherwise see a broken connection, and
		// not the reply.
		_, _ = io.Copy(io.Discard, r.Body)
		if imports.IsBadInput(err) {
			return wire.Errorf(http.StatusUnprocessableEntity, "invalid_file", "Nothing was imported: %v", err)
		} else if err != nil {
			return err
		}
		return writeJSON(w, summary)
	}
}

func (h importRoutes) importOptions(params url.Values) (options imports.Options, err error) {
	options.Sheet = sheet.Options{DateOrder: sheet.DateOrder(params.Get("date_order")), Decimal: sheet.DecimalMark(params.Get("decimal")), Zone: h.config().Timezone, Now: h.clock.Now()}
	if order := options.Sheet.DateOrder; order != "" && order != sheet.DayFirst && order != sheet.MonthFirst && order != sheet.YearFirst {
		return options, errors.New("date_order is dmy, mdy or ymd")
	}
	if mark := options.Sheet.Decimal; mark != "" && mark != sheet.Point && mark != sheet.Comma {
		return options, errors.New("decimal is point or comma")
	}
	for _, m := range h.config().Models {
		options.Known.Models = append(options.Known.Models, m.Name)
	}
	for _, t := range h.config().Teams {
		options.Known.Teams = append(options.Known.Teams, t.Name)
	}
	options.Bill, err = imports.ParseBillOptions(params)
	return options, err
}

// uploads yields the files of a multipart form. Any other body is yielded as one file.
func uploads(r *http.Request) imports.Files {
	const unnamed = "the upload"
	return func(yield func(imports.File, error) bool) {
		form, err := r.MultipartReader()
		if err != nil {
			yield(imports.File{Name: unnamed, Reader: r.Body}, nil)
			return
		}
		for {
			part, err := form.NextPart()
			if err == io.EOF { // not errors.Is: a form that was cut short gives a wrapped EOF
				return
			} else if err != nil {
				yield(imports.File{}, err)
				return
			}
			if !yield(imports.File{Name: cmp.Or(part.FileName(), unnamed), Reader: part}, nil) {
				return
			}
		}
	}
}
