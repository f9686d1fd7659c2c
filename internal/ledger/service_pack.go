package ledger

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/sluice-gateway/sluice/internal/ops/slo"
)

// modelServices is what a row of the table service holds: the services of each model.
type modelServices map[string]Services

func (all modelServices) of(model string, series slo.Series) *Service {
	if all[model] == nil {
		all[model] = Services{}
	}
	return all[model].Of(series)
}

// namesModels begins a row whose entries each name a model. The others begin with a class, which is never empty.
const namesModels = 0

// pack puts the counts in the main part of a row, and the sketches in its detail.
func (all modelServices) pack() packed {
	p := packed{main: []byte{namesModels}}
	var sketch []byte
	for model, services := range all {
		for series, s := range services {
			p.main = appendSized(appendSized(appendSized(p.main, model), series.Class), series.Team)
			for _, field := range s.Fields() {
				p.main = binary.AppendUvarint(p.main, uint64(*field))
			}
			for _, timing := range s.sketches {
				if sketch = sketch[:0]; timing != nil {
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

// unpackService adds each entry of a row where into says. Without the row's detail, it adds only counts.
func unpackService(p packed, into func(model string, series slo.Series) *Service) error {
	entries, named := bytes.CutPrefix(p.main, []byte{namesModels})
	counts, times := unpacker{rest: entries}, unpacker{rest: p.detail}
	for len(counts.rest) > 0 {
		var model string
		if named {
			model = string(counts.sized())
		}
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
