package main

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice-gateway/sluice/internal/finops/imports"
)

type importCommand struct {
	Bill     billImport     `cmd:"" help:"Import a GPU bill: a FOCUS export, or start,end,gpu_hours,usd,purchase[,model,team]."`
	Facts    factsImport    `cmd:"" help:"Import the scorecard's weekly sums: week,team,model and any of the seven."`
	Releases releasesImport `cmd:"" help:"Import releases: team,model,ready_at,live_at."`
	Journal  journalImport  `cmd:"" help:"Import another gateway's records."`
	Ledger   ledgerImport   `cmd:"" help:"Copy a whole SQLite ledger into PostgreSQL."`
}

type tableImport struct {
	Paths     []string    `arg:"" name:"path" help:"CSV, TSV or Parquet, gzipped or not. Several files are parts of one."`
	DateOrder string      `enum:",dmy,mdy,ymd" default:"" placeholder:"dmy|mdy|ymd" help:"How to read 03/04/2026 or 26/03/01, if the file leaves it open."`
	Decimal   string      `enum:",point,comma" default:"" placeholder:"point|comma" help:"The decimal mark, if the file leaves it open."`
	Ledger    ledgerFlags `embed:""`
}

func (t *tableImport) upload(ctx context.Context, env environment, kind string, query url.Values) error {
	query["date_order"], query["decimal"] = []string{t.DateOrder}, []string{t.Decimal}
	return upload(ctx, env, &t.Ledger, kind, query, t.Paths)
}

type factsImport struct {
	Table tableImport `embed:""`
}

func (f *factsImport) Run(ctx context.Context, env environment) error {
	return f.Table.upload(ctx, env, "facts", url.Values{})
}

type releasesImport struct {
	Table tableImport `embed:""`
}

func (r *releasesImport) Run(ctx context.Context, env environment) error {
	return r.Table.upload(ctx, env, "releases", url.Values{})
}

type billImport struct {
	Source     string      `placeholder:"NAME" help:"Whose bill it is (its provider and account). A source's bill replaces its earlier one for the same time."`
	Rate       []string    `sep:"none" placeholder:"EUR=1.08" help:"The dollars that one of a currency is worth."`
	GPU        []string    `sep:"none" placeholder:"TEXT=8xH100-SXM" help:"The GPUs in each billed hour of rows whose description or SKU has this text."`
	Only       []string    `sep:"none" placeholder:"SELECTOR" help:"Only the rows with resource=PATTERN, account=PATTERN or tag:NAME=PATTERN."`
	Map        []string    `sep:"none" placeholder:"SELECTOR,model=M" help:"Assign the selected rows to a model=, team= or backend=."`
	ModelTag   string      `placeholder:"NAME" help:"The tag that names a row's model."`
	TeamTag    string      `placeholder:"NAME" help:"The tag that names a row's team."`
	BackendTag string      `placeholder:"NAME" help:"The tag that names a row's backend."`
	Table      tableImport `embed:""`
}

func (b *billImport) Run(ctx context.Context, env environment) error {
	return b.Table.upload(ctx, env, "bill", url.Values{
		"source": {b.Source}, "rate": b.Rate, "gpu": b.GPU, "only": b.Only, "map": b.Map,
		"model_tag": {b.ModelTag}, "team_tag": {b.TeamTag}, "backend_tag": {b.BackendTag},
	})
}

type journalImport struct {
	Paths  []string    `arg:"" name:"path" help:"A journal's directory or segment, or JSON Lines from sluice records."`
	Ledger ledgerFlags `embed:""`
}

func (j *journalImport) Run(ctx context.Context, env environment) error {
	var paths []string
	for _, path := range j.Paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			paths = append(paths, path)
			continue
		}
		found := slices.Concat(segmentsIn(path), segmentsIn(filepath.Join(path, "journal")))
		if len(found) == 0 {
			return fmt.Errorf("%s has no journal segments; what a ledger has taken up is printed by sluice records --data-dir DIR", path)
		}
		paths = append(paths, found...)
	}
	return upload(ctx, env, &j.Ledger, "journal", nil, paths)
}

func segmentsIn(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir) // a directory that can't be read is reported as having no segments
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".journal" {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

func upload(ctx context.Context, env environment, target *ledgerFlags, kind string, query url.Values, paths []string) error {
	size, err := sizeOf(paths)
	if err != nil {
		return err
	}
	target.create = true
	client, done, err := target.open(ctx, env.clock)
	if err != nil {
		return err
	}
	defer done()
	bar := env.progress("importing", size)
	summary, err := client.Import(ctx, kind, query, filesAt(paths, bar))
	bar.Close()
	if err != nil {
		return err
	}
	fmt.Fprintln(env.out, summary.Text)
	for _, note := range summary.Notes {
		fmt.Fprintf(env.out, "  %s\n", note)
	}
	return nil
}

// sizeOf returns the total size of some files. It fails if one is named twice.
func sizeOf(paths []string) (size int64, err error) {
	var seen []os.FileInfo
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return 0, err
		case info.IsDir():
			return 0, usageError{fmt.Errorf("%s is a directory: name the files in it", path)}
		case slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }):
			return 0, usageError{fmt.Errorf("%s is named twice", path)}
		}
		size, seen = size+info.Size(), append(seen, info)
	}
	return size, nil
}

func filesAt(paths []string, progress io.Writer) imports.Files {
	return func(yield func(imports.File, error) bool) {
		for _, path := range paths {
			file, err := os.Open(path)
			if err != nil {
				yield(imports.File{}, err)
				return
			}
			more := yield(imports.File{Name: filepath.Base(path), Reader: io.TeeReader(file, progress)}, nil)
			file.Close()
			if !more {
				return
			}
		}
	}
}
