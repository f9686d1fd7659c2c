package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sluice-gateway/sluice/internal/finops/imports"
	"github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ledger/restate"
)

// This file has the calls that need only a ledger, and so also work with [NewLocalClient].

// Page is a page of records. They are left as JSON, to keep any fields that a newer gateway has added.
type Page struct {
	Data []json.RawMessage `json:"data"`
	Next string            `json:"next"`
}

// Records returns a page of records, newest first.
func (c *Client) Records(ctx context.Context, query url.Values) (Page, error) {
	return call[Page](ctx, c, http.MethodGet, "/api/v1/records?"+query.Encode(), nil)
}

// Record returns one record, as the gateway wrote it.
func (c *Client) Record(ctx context.Context, id string) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, c, http.MethodGet, "/api/v1/records/"+url.PathEscape(id), nil)
}

// Tail returns a page of records in the order that they entered the ledger.
func (c *Client) Tail(ctx context.Context, query url.Values) (Page, error) {
	return call[Page](ctx, c, http.MethodGet, "/api/v1/tail?"+query.Encode(), nil)
}

// Report returns a report in the format that the query names.
func (c *Client) Report(ctx context.Context, name string, query url.Values) ([]byte, error) {
	text, _, err := c.JudgedReport(ctx, name, query)
	return text, err
}

// JudgedReport is Report with the verdict, which is nil if the reply has none.
func (c *Client) JudgedReport(ctx context.Context, name string, query url.Values) ([]byte, *report.Verdict, error) {
	text, header, err := c.do(ctx, http.MethodGet, "/api/v1/reports/"+url.PathEscape(name)+"?"+query.Encode(), nil)
	judged, judgedErr := strconv.Atoi(header.Get(judgedHeader))
	breached, breachedErr := strconv.Atoi(header.Get(breachedHeader))
	if judgedErr != nil || breachedErr != nil {
		return text, nil, err
	}
	return text, &report.Verdict{Judged: judged, Breached: breached}, err
}

// AuditPage is a page of the audit log.
type AuditPage struct {
	Page
	Timezone string `json:"timezone"` // the gateway's zone, in which to show the times
}

// Audit returns a page of the audit log, newest first.
func (c *Client) Audit(ctx context.Context, query url.Values) (AuditPage, error) {
	return call[AuditPage](ctx, c, http.MethodGet, "/api/v1/audit?"+query.Encode(), nil)
}

// Export copies an export to out as it comes. After an error, out holds only a part.
func (c *Client) Export(ctx context.Context, name string, query url.Values, out io.Writer) error {
	response, err := c.withoutTimeout().send(ctx, http.MethodGet, "/api/v1/exports/"+name+"?"+query.Encode(), nil, http.NoBody)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(out, response.Body); err != nil {
		return fmt.Errorf("the export was cut short, and is not complete: %w", err)
	}
	return nil
}

// Import uploads files, which are imported together or not at all. It streams them, so they may be of any size.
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
	// With Expect, a refusal arrives before the upload starts. Otherwise it could be lost when the connection
	// breaks.
	header := http.Header{"Content-Type": {form.FormDataContentType()}, "Expect": {"100-continue"}}
	response, err := c.withoutTimeout().send(ctx, http.MethodPost, "/api/v1/imports/"+kind+"?"+query.Encode(), header, body)
	if err != nil {
		return summary, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&summary)
	return summary, err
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

// Restate counts a period again, and calls progress after each batch.
func (c *Client) Restate(ctx context.Context, query url.Values, progress func(restate.Progress)) (restate.Progress, error) {
	var line restateLine
	response, err := c.send(ctx, http.MethodPost, restatePath+"?"+query.Encode(), nil, nil)
	if err != nil {
		return line.Progress, err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; progress(line.Progress) {
		err := lines.Decode(&line)
		switch {
		case line.Problem != "":
			err = errors.New(line.Problem)
		case errors.Is(err, io.EOF) && line.Done:
			return line.Progress, nil
		}
		if err != nil {
			return line.Progress, fmt.Errorf("stopped after %d of %d records (%w); run it again to finish", line.Records, line.TotalRecords, err)
		}
	}
}
