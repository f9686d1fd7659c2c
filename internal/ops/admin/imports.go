package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"

	"github.com/sluice-gateway/sluice/internal/finops/imports"
	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/wire"
)

func (b books) addImports(routes *router) {
	ofTables := []string{"date_order", "decimal"}
	routes.handleForOperators("POST /api/v1/imports/bill", b.importing(imports.Bill, append(ofTables, imports.BillParameters...)))
	routes.handleForOperators("POST /api/v1/imports/facts", b.importing(imports.Facts, ofTables))
	routes.handleForOperators("POST /api/v1/imports/releases", b.importing(imports.Releases, ofTables))
	routes.handleForOperators("POST /api/v1/imports/journal", b.importing(imports.Journal, nil))
}

// mostImports of one kind run at once, which bounds the memory that uploads take.
const mostImports = 4

func (b books) importing(load imports.Importer, known []string) handler {
	running := make(chan struct{}, mostImports)
	return func(w http.ResponseWriter, r *http.Request, who string) error {
		select {
		case running <- struct{}{}:
			defer func() { <-running }()
		default:
			w.Header().Set("Retry-After", "10")
			return wire.Errorf(http.StatusServiceUnavailable, wire.CodeOverloaded, "%d imports of this kind are running. Send this one when they have ended.", mostImports)
		}
		params, err := parameters(r, known...)
		if err != nil {
			return err
		}
		options, err := b.importOptions(params)
		if err != nil {
			return badRequest("", "%v", err)
		}
		summary, err := load(r.Context(), b.reader.Editor(who), uploads(r), options)
		// A client that is still sending would see a broken connection, and not the reply.
		_, _ = io.Copy(io.Discard, r.Body)
		if imports.IsBadInput(err) {
			return wire.Errorf(http.StatusUnprocessableEntity, "invalid_file", "Nothing was imported: %v", err)
		} else if err != nil {
			return err
		}
		return writeJSON(w, summary)
	}
}

func (b books) importOptions(params url.Values) (options imports.Options, err error) {
	options.Sheet = sheet.Options{DateOrder: sheet.DateOrder(params.Get("date_order")), Decimal: sheet.DecimalMark(params.Get("decimal")), Zone: b.config().Timezone}
	if order := options.Sheet.DateOrder; order != "" && order != sheet.DayFirst && order != sheet.MonthFirst && order != sheet.YearFirst {
		return options, errors.New("date_order is dmy, mdy or ymd")
	}
	if mark := options.Sheet.Decimal; mark != "" && mark != sheet.Point && mark != sheet.Comma {
		return options, errors.New("decimal is point or comma")
	}
	for _, m := range b.config().Models {
		options.Known.Models = append(options.Known.Models, m.Name)
	}
	for _, t := range b.config().Teams {
		options.Known.Teams = append(options.Known.Teams, t.Name)
	}
	options.Bill, err = imports.ParseBillOptions(params)
	return options, err
}

// uploads yields the files of a form, or else the body as one file.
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

// Import sends files, as they are read, to be imported as one.
func (c *Client) Import(ctx context.Context, kind string, query url.Values, files imports.Files) (summary imports.Summary, err error) {
	body, pipe := io.Pipe()
	form, sent := multipart.NewWriter(pipe), make(chan error, 1)
	go func() {
		err := writeForm(form, files)
		pipe.CloseWithError(err)
		sent <- err
	}()
	defer func() {
		body.Close()
		if readErr := <-sent; readErr != nil && !errors.Is(readErr, io.ErrClosedPipe) {
			err = readErr
		}
	}()
	// With Expect, a refusal comes before the upload and is not lost in it.
	header := http.Header{"Content-Type": {form.FormDataContentType()}, "Expect": {"100-continue"}}
	response, err := c.patient().send(ctx, http.MethodPost, "/api/v1/imports/"+kind+"?"+query.Encode(), header, body)
	if err != nil {
		return summary, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&summary)
	return summary, err
}

// patient returns a Client that waits for a reply however long the work takes.
func (c *Client) patient() *Client {
	transport, remote := c.http.Transport.(*http.Transport)
	if !remote {
		return c
	}
	transport = transport.Clone()
	transport.ResponseHeaderTimeout, transport.DisableKeepAlives = 0, true
	return &Client{base: c.base, token: c.token, http: &http.Client{Transport: transport}}
}

func writeForm(form *multipart.Writer, files imports.Files) error {
	for file, err := range files {
		if err != nil {
			return err
		}
		part, err := form.CreateFormFile("file", file.Name)
		if err != nil {
			return err
		}
		if _, err := io.Copy(part, file.Reader); err != nil {
			return err
		}
	}
	return form.Close()
}
