package rollup

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
)

// Releases with different dimensions and sums share a ledger during a rolling upgrade.
//
// The base rows have the first release's dimensions and sums, and never get more.
// Every release counts every record there. A release that has added dimensions or
// sums also writes extension rows, for the records that have a value in any of them.
// The extension's number is how many it has added. A release compacts only its own
// extension, so it never rewrites a row that it does not fully understand.
//
// A reader adds up the base rows, which puts every record under a blank label for
// each added dimension. Then it moves the sums of each extension row from the blank
// label to their own, and skips the dimensions and sums that it does not know.
//
// So a new dimension or sum needs no migration. It only has to go last in its list.
const (
	baseDimensions = 13
	baseSums       = 44

	// extension is the number of this release's extension.
	extension = int64(dimensionCount - baseDimensions + len(vector{}) - baseSums)

	// Extended says whether this release has added any dimension or sum.
	Extended = extension > 0
)

// extensionTable returns the part of the table sums that holds one extension.
func extensionTable(extension int64) table {
	return table{name: sumsTable.name, widths: sumsTable.widths, merge: mergeExtension, extension: extension}
}

// extensionTables returns the extensions that have rows, those of later releases included.
// A release that has added nothing has no use for any of them.
func extensionTables(ctx context.Context, tx *sqldb.Tx) (tables []table, err error) {
	if !Extended {
		return nil, nil
	}
	for next := int64(1); ; {
		var width sql.NullInt64
		err := tx.QueryRowContext(ctx, `SELECT min(width) FROM sums WHERE width >= $1`, next*extensionStep).Scan(&width)
		if err != nil || !width.Valid {
			return tables, err
		}
		found := width.Int64 / extensionStep
		tables, next = append(tables, extensionTable(found)), found+1
	}
}

// base returns the key without its added dimensions.
func (key sumKey) base() sumKey {
	clear(key.labels[baseDimensions:])
	return key
}

func (v *vector) hasAddedSums() bool {
	return slices.ContainsFunc(v[baseSums:], func(n int64) bool { return n != 0 })
}

// addToExtension counts a record's sums, if the base rows would miss anything of them.
// The base and each extension drop rare tags separately, so a tag is never combined with an added dimension.
func (s bucketSums) addToExtension(r *meter.Record, v *vector) {
	labels := r.Labels()
	if key := s.all.key("", &labels); key != key.base() || v.hasAddedSums() {
		s.all.at(key).add(v)
	}
	if v.hasAddedSums() {
		s.addTagged(r, v)
	}
}

func (s bucketSums) packExtension() packed {
	return packed{s.all.packExtension(), s.tagged.withCommonTags().packExtension()}
}

func (s bucketSums) unpackExtension(row packed, sign int64) error {
	into := func(p *sumMap) func(sumKey, *vector) {
		return func(key sumKey, v *vector) {
			for i := range v {
				v[i] *= sign
			}
			p.at(key).add(v)
		}
	}
	return errors.Join(s.all.unpackExtension(row.main, into(s.all)), s.tagged.unpackExtension(row.detail, into(s.tagged)))
}

func mergeExtension(rows []packed) (packed, error) {
	s := newBucketSums()
	for _, row := range rows {
		if err := s.unpackExtension(row, 1); err != nil {
			return packed{}, err
		}
	}
	return s.packExtension(), nil
}

// packExtension writes the number of dimensions, the names, and then for each key: its ids, the
// position (from 1) and value of each sum that is not zero, and a 0. With no such sum, the row is empty.
func (p *sumMap) packExtension() []byte {
	b := p.appendNames(binary.AppendUvarint(nil, uint64(dimensionCount)))
	header := len(b)
	for key, v := range p.sums {
		if *v == (vector{}) {
			continue
		}
		b = key.appendIDs(b, dimensionCount)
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

// unpackExtension visits the sums in a row of any extension, without the dimensions and sums that this release lacks.
func (p *sumMap) unpackExtension(row []byte, visit func(sumKey, *vector)) error {
	if len(row) == 0 {
		return nil
	}
	u := unpacker{rest: row}
	dimensions := u.number()
	ids := p.readNames(&u)
	for len(u.rest) > 0 {
		key, v := sumKey{tagName: u.id(ids)}, vector{}
		for d := uint64(0); d < dimensions && !u.damaged; d++ {
			if id := u.id(ids); d < uint64(dimensionCount) {
				key.labels[d] = id
			}
		}
		for position := u.number(); position != 0; position = u.number() {
			if n := u.signed(); position <= uint64(len(v)) {
				v[position-1] = n
			}
		}
		visit(key, &v)
	}
	if u.damaged {
		return errDamagedSums
	}
	return nil
}

// Relabel makes the extension rows of a bucket agree with its calls. They
// differ where a release that lacked a dimension or a sum has counted or changed a call.
func Relabel(ctx context.Context, tx *sqldb.Tx, bucket int64, calls Calls) error {
	whole, missing := sqldb.Span{From: bucket, To: bucket + BucketWidth}, newBucketSums()
	err := calls(whole, func(r *meter.Record, sums Sums) { missing.addToExtension(r, new(sums.vector())) })
	if err != nil {
		return err
	}
	extensions, err := extensionTables(ctx, tx)
	if err != nil {
		return err
	}
	for _, t := range extensions {
		if err := t.read(ctx, tx, whole, true, func(row packed) error { return missing.unpackExtension(row, -1) }); err != nil {
			return err
		}
	}
	return writeExtension(ctx, tx, map[int64]bucketSums{bucket: missing})
}

func writeExtension(ctx context.Context, tx *sqldb.Tx, byBucket map[int64]bucketSums) error {
	t := extensionTable(extension)
	var rows [][]any
	for start, sums := range byBucket {
		if row := sums.packExtension(); len(row.main)+len(row.detail) > 0 {
			rows = append(rows, row.row(t.stored(unmerged), start))
		}
	}
	return t.insert(ctx, tx, rows)
}
