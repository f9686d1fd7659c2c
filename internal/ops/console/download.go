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
	"github.com/sluice-gateway/sluice/internal/ledger"
)

const noDownload = "There is nothing to download"

// sendCSV sends all of a panel's rows, exact and without their total, which a spreadsheet would add to them.
func (v *visit) sendCSV(p *page, id string) {
	i := slices.IndexFunc(p.Panels, func(p *panel) bool { return p.ID == id && p.columns != nil })
	if i < 0 {
		v.refuse(http.StatusNotFound, noDownload, fmt.Sprintf("this page has no table %.40q", id))
		return
	}
	pane := p.Panels[i]
	rows, next := pane.rows, ""
	if pane.read != nil {
		var err error
		rows, next, err = pane.read("", ledger.MaxLimit)
		v.ok(err)
	}
	if len(v.problems) > 0 { // a file that lacked rows would look whole
		v.refuse(http.StatusNotFound, noDownload, strings.Join(v.problems, " "))
		return
	}
	h := v.w.Header()
	h.Set("Content-Type", "text/csv; charset=utf-8")
	h.Set("Cache-Control", "no-store")
	name := fmt.Sprintf("sluice-%s-%s.csv", id, v.now.Format(time.DateOnly))
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))

	out := csv.NewWriter(v.w)
	err := out.WriteAll(append([][]string{pane.columns}, v.lines(rows, pane.columns)...))
	for err == nil && next != "" {
		if rows, next, err = pane.read(next, ledger.MaxLimit); err == nil {
			err = out.WriteAll(v.lines(rows, pane.columns))
		}
	}
	if err != nil {
		panic(http.ErrAbortHandler) // the browser then says that the download failed
	}
}

func (v *visit) lines(rows []row, columns []string) [][]string {
	lines := make([][]string, len(rows))
	for i, r := range rows {
		for _, name := range columns {
			lines[i] = append(lines[i], v.exact(termOf(name).unit, r.text(name)))
		}
	}
	return lines
}

func (v *visit) exact(u unit, text string) string {
	if u.isNumber() {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			return text
		}
	} else if u == moment {
		if t, err := time.Parse(time.RFC3339, text); err == nil {
			return t.In(v.cfg.Timezone).Format(time.RFC3339Nano)
		}
	}
	return sheet.Inert(text)
}

// download passes on one of the API's own documents, which a browser could not ask for with a token.
func (c *console) download(v *visit) {
	paths := map[string]string{"packet": "/api/v1/reports/packet", "focus": "/api/v1/exports/focus", "records": "/api/v1/exports/records"}
	path := paths[v.r.PathValue("name")]
	if path == "" {
		c.notFound(v.w, v.r)
		return
	}
	// The packet has its styles inside it, and nothing else.
	v.w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	v.w.Header().Set("Cache-Control", "no-store")
	request, reply := v.r.Clone(v.r.Context()), &errorCatcher{ResponseWriter: v.w}
	request.URL.Path = path
	if c.api.As(v.token).ServeHTTP(reply, request); reply.status != 0 {
		var refusal struct{ Error struct{ Message string } }
		_ = json.Unmarshal(reply.body.Bytes(), &refusal) // the status speaks for a body that is not the API's error
		v.refuse(reply.status, noDownload, inWordsOf(v.commitmentTerms(), cmp.Or(refusal.Error.Message, http.StatusText(reply.status))))
	}
}

// errorCatcher passes a document through, and keeps an error back to be shown as a page.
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
