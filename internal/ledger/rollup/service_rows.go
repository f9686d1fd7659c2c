package rollup

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/meter"
)

// MinuteWidth is the narrowest interval of the table service.
const MinuteWidth = int64(time.Minute)

var serviceTable = table{name: "service", widths: []int64{MinuteWidth, int64(time.Hour), int64(24 * time.Hour)}, merge: mergeService}

func mergeService(rows []packed) (packed, error) {
	services := modelServices{}
	for _, row := range rows {
		if err := unpackService(row, services.of); err != nil {
			return packed{}, err
		}
	}
	return services.pack(), nil
}

// EndOf returns when a call ended.
func EndOf(r *meter.Record) int64 { return sqldb.Nanos(r.Time.Add(r.Total)) }

// ServiceTally is the service of a batch, by the start of the minute.
type ServiceTally map[int64]modelServices

// Add counts a call in the minute of its end. Counted by its arrival, a call that timed out would never
// be seen in a window shorter than the timeout.
func (t ServiceTally) Add(r *meter.Record) {
	if r.Class == "" {
		return // it was refused before it had a class
	}
	start := sqldb.Floor(EndOf(r), MinuteWidth)
	if t[start] == nil {
		t[start] = modelServices{}
	}
	t[start].of(r.Model, slo.Series{Class: r.Class, Team: r.Team}).count(r)
}

// Write stores the tally as unmerged rows.
func (t ServiceTally) Write(ctx context.Context, tx *sqldb.Tx) error {
	var rows [][]any
	for start, services := range t {
		rows = append(rows, services.pack().row(unmerged, start))
	}
	return serviceTable.insert(ctx, tx, rows)
}

// modelServices is what a row of the table service holds: the services of each model.
type modelServices map[string]Services

func (all modelServices) of(model string, series slo.Series) *Service {
	if all[model] == nil {
		all[model] = Services{}
	}
	return all[model].Of(series)
}

// serviceFormat is the first byte of every row.
const serviceFormat = 0

// pack puts the counts in the main part of a row, and the sketches in its detail.
func (all modelServices) pack() packed {
	p := packed{main: []byte{serviceFormat}}
	var sketch []byte
	for model, services := range all {
		for series, s := range services {
			p.main = appendSized(appendSized(appendSized(p.main, model), series.Class), series.Team)
			for _, field := range s.Fields() {
				p.main = binary.AppendUvarint(p.main, uint64(*field))
			}
			for _, timing := range s.sketches {
				sketch = sketch[:0]
				if timing != nil {
					timing.Encode(&sketch, true)
				}
				p.detail = appendSized(p.detail, sketch)
			}
		}
	}
	return p
}

// adder returns a function that adds a row's calls of one model, or with "", of all.
func (all Services) adder(onlyModel string) func(packed) error {
	var others Service
	return func(p packed) error {
		return unpackService(p, func(model string, series slo.Series) *Service {
			if !unsetOr(onlyModel, model) {
				return &others
			}
			return all.Of(series)
		})
	}
}

var errDamagedService = errors.New("a row of the table service is damaged")

// unpackService adds each entry of a row to the Service that into returns for it. Without the row's detail, it adds only counts.
func unpackService(p packed, into func(model string, series slo.Series) *Service) error {
	entries, known := bytes.CutPrefix(p.main, []byte{serviceFormat})
	if !known {
		return errDamagedService
	}
	counts, times := unpacker{rest: entries}, unpacker{rest: p.detail}
	for len(counts.rest) > 0 {
		model := string(counts.sized())
		s := into(model, slo.Series{Class: string(counts.sized()), Team: string(counts.sized())})
		for _, field := range s.Fields() {
			*field += int64(counts.number())
		}
		if len(p.detail) == 0 {
			continue
		}
		for _, t := range Timings {
			if sketch := times.sized(); len(sketch) > 0 && s.sketch(t).DecodeAndMergeWith(sketch) != nil {
				return errDamagedService
			}
		}
	}
	if counts.damaged || times.damaged {
		return errDamagedService
	}
	return nil
}
