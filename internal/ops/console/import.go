package console

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/imports"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
)

// importFields returns the fields of the import form. They have the names of the API's parameters.
func importFields() (usual, extra []field) {
	usual = []field{
		{Name: "file", Label: "CSV or Parquet", Type: "file", Wide: true},
		{Name: "kind", Label: "It holds", Options: []option{{"bill", "A bill"}, {"releases", "Releases"}, {"facts", "Weekly facts"}}},
		{Name: "source", Label: "Bill's source", Hint: "Such as aws"},
	}
	extra = []field{
		{Name: "date_order", Label: "Dates", Options: []option{{"", "Detect"}, {"dmy", "Day first"}, {"mdy", "Month first"}, {"ymd", "Year first"}}},
		{Name: "decimal", Label: "Decimals", Options: []option{{"", "Detect"}, {"point", "1,234.50"}, {"comma", "1.234,50"}}},
		{Name: "rate", Label: "Exchange rates", Hint: "EUR=1.08; GBP=1.27"},
		{Name: "gpu", Label: "Machines", Hint: "p5.48xlarge=8xH100-SXM"},
		{Name: "only", Label: "Only rows with", Hint: "tag:env=prod"},
		{Name: "map", Label: "Assign rows", Hint: "resource=i-0a*,model=big"},
		{Name: "team_tag", Label: "Tag for the team"},
		{Name: "model_tag", Label: "Tag for the model"},
		{Name: "backend_tag", Label: "Tag for the replica"},
	}
	return usual, extra
}

func importPanel(ui widgets) *panel {
	usual, extra := importFields()
	upload := ui.actionForm("import", "Import", usual...)
	upload.Upload, upload.Extra = true, extra
	return &panel{
		ID: "import", Title: "Import a bill", Form: upload,
		Lead: "FOCUS, or a table of start, end, gpu_hours, usd and purchase. It is checked whole first, and replaces what the same source gave for that time.",
	}
}

func importFile(s *submission) (feedback, error) {
	kind := s.posted("kind")
	if form := s.r.MultipartForm; form == nil || len(form.File["file"]) == 0 || kind != "bill" && kind != "facts" && kind != "releases" {
		return feedback{}, errors.New("choose a file to import, and say what it holds")
	}
	options, names := url.Values{}, []string{"date_order", "decimal"}
	if kind == "bill" {
		names = append(names, imports.BillParameters...)
	}
	for _, name := range names {
		for text := range strings.SplitSeq(s.posted(name), ";") {
			text = strings.TrimSpace(text)
			if text != "" {
				options.Add(name, text)
			}
		}
	}
	summary, err := s.api.Import(s.r.Context(), kind, options, s.uploads)

	fields := slices.Concat(importFields())
	if refusal, ok := errors.AsType[*admin.ReplyError](err); ok {
		refusal.Message = withFieldLabels(fields, refusal.Message)
	}
	for i, note := range summary.Notes {
		summary.Notes[i] = withFieldLabels(fields, note)
	}
	return feedback{Tone: good, Text: summary.Text, Notes: summary.Notes}, err
}

func (s *submission) uploads(yield func(imports.File, error) bool) {
	for _, upload := range s.r.MultipartForm.File["file"] {
		file, err := upload.Open()
		more := yield(imports.File{Name: upload.Filename, Reader: file}, err)
		if err != nil || file.Close() != nil || !more {
			return
		}
	}
}
