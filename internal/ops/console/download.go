package console

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
)

const noDownload = "There is nothing to download"

// sendCSV sends all of a panel's rows, unrounded. It leaves out the total, which a spreadsheet would add to the
// rows.
func sendCSV(w http.ResponseWriter, c *pageContext, p *page, id string) {
	i := slices.IndexFunc(p.Panels, func(p *panel) bool { return p.ID == id && p.columns != nil })
	if i < 0 {
		refuse(w, c, http.StatusNotFound, noDownload, fmt.Sprintf("this page has no table %.40q", id))
		return
	}
	pane := p.Panels[i]
	rows, next := pane.rows, ""
	if pane.read != nil {
		var err error
		rows, next, err = pane.read("", sqldb.MaxPageSize)
		c.data.ok(err)
	}
	if len(c.data.problems) > 0 { // a file with rows missing would look complete
		refuse(w, c, http.StatusNotFound, noDownload, strings.Join(c.data.problems, " "))
		return
	}
	h := w.Header()
	h.Set("Content-Type", "text/csv; charset=utf-8")
	h.Set("Cache-Control", "no-store")
	name := fmt.Sprintf("sluice-%s-%s.csv", id, c.times.now.Format(time.DateOnly))
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))

	out := csv.NewWriter(w)
	err := out.WriteAll(append([][]string{pane.columns}, c.times.csvLines(rows, pane.columns)...))
	for err == nil && next != "" {
		if rows, next, err = pane.read(next, sqldb.MaxPageSize); err == nil {
			err = out.WriteAll(c.times.csvLines(rows, pane.columns))
		}
	}
	if err != nil {
		panic(http.ErrAbortHandler) // the browser then says that the download failed
	}
}

func (l localTime) csvLines(rows []row, columns []string) [][]string {
	lines := make([][]string, len(rows))
	for i, r := range rows {
		for _, name := range columns {
			lines[i] = append(lines[i], l.csvValue(termOf(name).unit, r.text(name)))
		}
	}
	return lines
}

func (l localTime) csvValue(u unit, text string) string {
	if u.isNumber() {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			return text
		}
	} else if u == moment {
		if t, err := time.Parse(time.RFC3339, text); err == nil {
			return t.In(l.zone()).Format(time.RFC3339Nano)
		}
	}
	return sheet.Inert(text)
}

// download serves one of the API's files, such as an export. A browser can't ask the API itself, since it has no
// token to send.
func (s *server) download(w http.ResponseWriter, r *http.Request, u user) {
	paths := map[string]string{"packet": "/api/v1/reports/packet", "focus": "/api/v1/exports/focus", "records": "/api/v1/exports/records"}
	path := paths[r.PathValue("name")]
	if path == "" {
		s.notFound(w, r)
		return
	}
	// The packet has its styles inside it, and nothing else.
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	request, reply := r.Clone(r.Context()), &errorCatcher{ResponseWriter: w}
	request.URL.Path = path
	s.api.As(u.token).ServeHTTP(reply, request)
	if reply.status != 0 {
		var refusal struct{ Error struct{ Message string } }
		_ = json.Unmarshal(reply.body.Bytes(), &refusal) // if this fails, the status text is used below
		c := s.newContext(r, u)
		refuse(w, c, reply.status, noDownload, withFieldLabels(commitmentTerms(u.cfg.Fleet, c.links.query), cmp.Or(refusal.Error.Message, http.StatusText(reply.status))))
	}
}

// errorCatcher passes a successful reply through. It holds an error back, so that it can be shown as a page.
type errorCatcher struct {
	http.ResponseWriter
	status int // of the error
	body   bytes.Buffer
}

func (c *errorCatcher) WriteHeader(status int) {
	if status >= http.StatusBadRequest {
		c.status = status
		return
	}
	c.ResponseWriter.WriteHeader(status)
}

func (c *errorCatcher) Write(p []byte) (int, error) {
	if c.status != 0 {
		return c.body.Write(p)
	}
	return c.ResponseWriter.Write(p)
}
