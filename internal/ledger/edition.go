package ledger

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/sluice-gateway/sluice/meter"
)

// Releases with different dimensions and sums share a ledger during a rolling upgrade.
//
// The first edition's rows of sums are fixed for good, and every release counts
// every record there. A later release also writes rows of its own edition, for the
// records that have an added label or sum. Only that edition folds those rows, so
// no release rewrites what it does not understand. A reader moves their sums from
// the blank label to their own, and passes over what it has no name for.
//
// So a new dimension or sum only has to go last in its list.
const (
	firstDimensions = 13
	firstSums       = 44

	// edition counts the dimensions and sums that this release has beyond the first edition's.
	edition = int64(int(dimensionCount) - firstDimensions + len(vector{}) - firstSums)
)

// addedSumsTable has the rows of a later edition.
func addedSumsTable(edition int64) slotTable {
	return slotTable{name: sumsTable.name, widths: sumsTable.widths, merge: mergeAddedSums, edition: edition}
}

// laterEditions returns those that have rows, whether or not this release knows them.
func laterEditions(ctx context.Context, tx *txn) (tables []slotTable, err error) {
	for next := int64(1); edition > 0; {
		var width sql.NullInt64
		if err := tx.QueryRowContext(ctx, `SELECT min(width) FROM sums WHERE width >= $1`, next*editionStep).Scan(&width); err != nil || !width.Valid {
			return tables, err
		}
		tables, next = append(tables, addedSumsTable(width.Int64/editionStep)), width.Int64/editionStep+1
	}
	return nil, nil // this release has no use for them
}

// first returns the key as the first edition has it.
func (key pileKey) first() pileKey {
	clear(key.labels[firstDimensions:])
	return key
}

func (v *vector) hasAddedSums() bool {
	return slices.ContainsFunc(v[firstSums:], func(n int64) bool { return n != 0 })
}

// addToEdition counts a record's sums in a slot of this edition, if the first would miss anything of them.
// Tags are trimmed in each edition apart, so they are never combined with added labels.
func (s slotSums) addToEdition(r *meter.Record, v *vector) {
	labels := labelsOf(r)
	if key := s.all.key("", &labels); key != key.first() || v.hasAddedSums() {
		s.all.at(key).add(v)
	}
	if v.hasAddedSums() {
		s.addTagged(r, v)
	}
}

var errTagsAndAddedDimension = errors.New("a tag can be combined only with the dimensions that the first release had")

// addEditions brings in what later editions know of some whole buckets.
func (s *summation) addEditions(ctx context.Context, whole span) error {
	for _, table := range s.editions {
		err := table.read(ctx, s.tx, whole, s.tagName != 0, func(row packed) error {
			return errors.Join(s.unpackAdded(row.main, s.refine), s.unpackAdded(row.detail, s.refine))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// refine counts sums under their whole key, in place of what the first edition has of them.
func (s *summation) refine(key pileKey, v *vector) {
	if !s.place(&key) {
		return
	}
	s.at(key).add(v)
	first := s.at(key.first())
	for i, n := range v[:firstSums] {
		first[i] = plus(first[i], -n)
	}
}

func (s slotSums) packAdded() packed {
	return packed{s.all.packAdded(), s.tagged.withFewTags().packAdded()}
}

func (s slotSums) unpackAdded(row packed, sign int64) error {
	into := func(p *pile) func(pileKey, *vector) {
		return func(key pileKey, v *vector) {
			for i := range v {
				v[i] *= sign
			}
			p.at(key).add(v)
		}
	}
	return errors.Join(s.all.unpackAdded(row.main, into(s.all)), s.tagged.unpackAdded(row.detail, into(s.tagged)))
}

func mergeAddedSums(rows []packed) (packed, error) {
	s := newSlotSums()
	for _, row := range rows {
		if err := s.unpackAdded(row, 1); err != nil {
			return packed{}, err
		}
	}
	return s.packAdded(), nil
}

// packAdded writes the number of dimensions, the names, and then for each key: its ids, the
// place (from 1) and value of each sum that is not zero, and a 0. A pile with no such sum is empty.
func (p *pile) packAdded() []byte {
	b := p.appendNames(binary.AppendUvarint(nil, uint64(dimensionCount)))
	header := len(b)
	for key, v := range p.sums {
		if *v == (vector{}) {
			continue
		}
		b = key.appendIDs(b, int(dimensionCount))
		for i, n := range v {
			if n != 0 {
				b = binary.AppendVarint(binary.AppendUvarint(b, uint64(i+1)), n)
			}
		}
		b = append(b, 0)
	}
	if len(b) == header {
		return []byte{}
	}
	return b
}

// unpackAdded visits the sums in a row of any later edition, without the dimensions and sums that this one lacks.
func (p *pile) unpackAdded(row []byte, visit func(pileKey, *vector)) error {
	if len(row) == 0 {
		return nil
	}
	u := unpacker{rest: row}
	dimensions := u.number()
	ids := p.readNames(&u)
	for len(u.rest) > 0 {
		key, v := pileKey{tagName: u.id(ids)}, vector{}
		for d := uint64(0); d < dimensions && !u.damaged; d++ {
			if id := u.id(ids); d < uint64(dimensionCount) {
				key.labels[d] = id
			}
		}
		for place := u.number(); place != 0; place = u.number() {
			if n := u.signed(); place <= uint64(len(v)) {
				v[place-1] = n
			}
		}
		visit(key, &v)
	}
	if u.damaged {
		return errDamagedSums
	}
	return nil
}

// relabel makes the later editions' rows of a bucket agree with its records. They
// differ where a release that lacked a label or a sum has counted or changed one.
func relabel(ctx context.Context, tx *txn, bucket int64) error {
	whole, missing := span{bucket, bucket + bucketWidth}, newSlotSums()
	err := eachShare(ctx, tx, whole, func(r *meter.Record, sums Sums) { missing.addToEdition(r, new(sums.vector())) })
	if err != nil {
		return err
	}
	editions, err := laterEditions(ctx, tx)
	if err != nil {
		return err
	}
	for _, table := range editions {
		if err := table.read(ctx, tx, whole, true, func(row packed) error { return missing.unpackAdded(row, -1) }); err != nil {
			return err
		}
	}
	return writeAdded(ctx, tx, map[int64]slotSums{bucket: missing})
}

func writeAdded(ctx context.Context, tx *txn, byBucket map[int64]slotSums) error {
	table := addedSumsTable(edition)
	var rows [][]any
	for start, slot := range byBucket {
		if row := slot.packAdded(); len(row.main)+len(row.detail) > 0 {
			rows = append(rows, row.row(table.stored(loose), start))
		}
	}
	return table.insert(ctx, tx, rows)
}
