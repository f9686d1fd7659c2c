package imports

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/sluice-gateway/sluice/internal/textfile"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

const (
	recordsPerBatch = 4000
	maxLineBytes    = 16 << 20
)

// journalImport holds checked records on disk until all have been read.
type journalImport struct {
	Summary
	spool    *bufio.Writer
	damaged  int
	outcomes int
}

// Journal imports records, from a journal's segments or from JSON Lines.
func Journal(ctx context.Context, editor ledger.Editor, files Files, _ Options) (Summary, error) {
	spool, err := sheet.NewSpool()
	if err != nil {
		return Summary{}, err
	}
	defer spool.Close()
	j := journalImport{spool: bufio.NewWriter(spool)}
	if err := j.eachFile(files, j.check); err != nil {
		return j.Summary, err
	}
	if err := j.spool.Flush(); err != nil {
		return j.Summary, err
	}
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return j.Summary, err
	}
	if j.damaged > 0 {
		j.note("Skipped %s that a crash tore or that failed the checksum.", counted(j.damaged, "line"))
	}
	err = editor.ImportRecords(ctx, func(yield func([][]byte, error) bool) { eachBatch(spool, yield) }, j.describe)
	return j.Summary, err
}

func (j *journalImport) describe(took ledger.Imported) string {
	if j.outcomes > 0 {
		j.note("It also had %s.", counted(j.outcomes, "outcome"))
	}
	if took.TooOld > 0 {
		j.note("Skipped %s from a period that retention has closed.", counted(took.TooOld, "record"))
	}
	j.Imported = took.Added
	return j.conclude("%s of %d", counted(took.Added, "new record"), j.Rows-j.damaged-j.outcomes)
}

func (j *journalImport) check(file io.Reader) error {
	in, err := textfile.Gunzip(file)
	if err != nil {
		return sheet.Unreadable(err)
	}
	lines, isSegment := scanLines(textfile.NewReader(in)), false
	for number := 1; lines.Scan(); number++ {
		encoded := bytes.TrimSpace(lines.Bytes())
		if len(encoded) == 0 {
			continue
		}
		j.Rows++
		isSegment = isSegment || journal.IsLine(encoded)
		if isSegment {
			var intact bool
			encoded, intact = journal.Payload(encoded)
			if !intact {
				j.damaged++
				continue
			}
		}
		if _, isOutcome := journal.DecodeOutcome(encoded); isOutcome {
			j.outcomes++
		} else if encoded, err = storedForm(encoded); err != nil {
			return sheet.Errorf("line %d is not a record as `sluice records` prints one: %v", number, err)
		}
		if _, err := j.spool.Write(append(encoded, '\n')); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return sheet.Unreadable(err)
	}
	return nil
}

// storedForm checks a record, and drops the GPU cost that another ledger worked out for it.
func storedForm(encoded []byte) ([]byte, error) {
	var r meter.Record
	switch err := r.UnmarshalJSON(encoded); {
	case err != nil:
		return nil, err
	case r.ID == "" || r.Time.IsZero() || r.Result == "":
		return nil, errors.New("it needs an id, a time and a result")
	case min(r.Tokens.Cached, r.Tokens.Uncached(), r.Tokens.Output) < 0:
		return nil, errors.New("its token counts are negative, or more are cached than the prompt has")
	}
	r.GPUCost = meter.Opt[meter.USD]{}
	return ledger.WithUnknownFields(r.AppendStored(nil), encoded) // the record may come from a later release
}

func eachBatch(spool io.Reader, yield func([][]byte, error) bool) {
	var batch [][]byte
	lines := scanLines(spool)
	for lines.Scan() {
		batch = append(batch, bytes.Clone(lines.Bytes()))
		if len(batch) == recordsPerBatch {
			if !yield(batch, nil) {
				return
			}
			batch = nil
		}
	}
	yield(batch, lines.Err())
}

func scanLines(in io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLineBytes)
	return lines
}
