package rollup

import (
	"context"
	"database/sql"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
)

// BucketWidth is the narrowest interval of sums, which is called a bucket. Every time zone in use is a whole
// number of these from UTC, so its hours and days are whole buckets.
const BucketWidth = int64(15 * time.Minute)

// BucketStart returns the start of the bucket that holds a time.
func BucketStart(t int64) int64 { return sqldb.Floor(t, BucketWidth) }

var sumsTable = table{name: "sums", widths: []int64{BucketWidth, int64(time.Hour), int64(24 * time.Hour)}, merge: mergeSums}

// bucketSums is the content of a row. It has each record once in all, and once for each of its tags in tagged.
type bucketSums struct{ all, tagged *sumMap }

func newBucketSums() bucketSums { return bucketSums{newSumMap(), newSumMap()} }

func (s bucketSums) pack() packed {
	if len(s.tagged.sums) == 0 {
		return packed{main: s.all.pack(), detail: []byte{}}
	}
	return packed{s.all.pack(), s.tagged.withCommonTags().pack()}
}

func mergeSums(rows []packed) (packed, error) {
	if len(rows) == 1 {
		return rows[0], nil
	}
	s, unmoved := newBucketSums(), func(*sumKey) bool { return true }
	for _, row := range rows {
		if err := s.all.unpack(row.main, unmoved); err != nil {
			return packed{}, err
		}
		if err := s.tagged.unpack(row.detail, unmoved); err != nil {
			return packed{}, err
		}
	}
	return s.pack(), nil
}

// addTagged counts sums under each of a record's tags, and its base labels.
func (s bucketSums) addTagged(r *meter.Record, v *vector) {
	labels := r.Labels()
	clear(labels[baseDimensions:])
	for _, tag := range r.Tags {
		labels[meter.DimTag] = tag.Value
		s.tagged.at(s.tagged.key(tag.Key, &labels)).add(v)
	}
}

// Tally is what a transaction adds to the sums, by the start of the bucket.
type Tally map[int64]bucketTally

// bucketTally has the sums for a bucket's base row and for its extension row.
type bucketTally struct{ base, extended bucketSums }

// Add counts sums under a record's arrival, labels and tags. Negative sums take back earlier ones.
func (t Tally) Add(r *meter.Record, sums Sums) {
	start := BucketStart(sqldb.Nanos(r.Time))
	bucket, has := t[start]
	if !has {
		bucket = bucketTally{newBucketSums(), newBucketSums()}
		t[start] = bucket
	}
	labels, v := r.Labels(), sums.vector()
	clear(labels[baseDimensions:])
	bucket.base.all.at(bucket.base.all.key("", &labels)).add(&v)
	if len(r.Tags) > 0 {
		bucket.base.addTagged(r, &v)
	}
	if Extended {
		bucket.extended.addToExtension(r, &v)
	}
}

// Write stores the tally as unmerged rows.
func (t Tally) Write(ctx context.Context, tx *sqldb.Tx) error {
	var rows [][]any
	extended := map[int64]bucketSums{}
	for start, bucket := range t {
		rows = append(rows, bucket.base.pack().row(unmerged, start))
		extended[start] = bucket.extended
	}
	if err := sumsTable.insert(ctx, tx, rows); err != nil {
		return err
	}
	return writeExtension(ctx, tx, extended)
}

// Total returns the sum of all that the tally holds.
func (t Tally) Total() (total Sums) {
	for _, bucket := range t {
		for _, v := range bucket.base.all.sums {
			total.Add(v.sums())
		}
	}
	return total
}

// NextBucket returns the start of the first bucket with sums that starts at or after a time, and reports whether there is one.
func NextBucket(ctx context.Context, tx *sqldb.Tx, from int64) (start int64, found bool, err error) {
	next, err := sumsTable.nextInUse(ctx, tx, from)
	return next.Int64, next.Valid, err
}

// Extent returns the span from the first bucket with sums to the last. It is empty if there are none.
func Extent(ctx context.Context, tx *sqldb.Tx) (sqldb.Span, error) {
	var first, last sql.NullInt64
	err := tx.QueryRowContext(ctx, `SELECT min(start), max(start) FROM sums WHERE width IN (0, $1)`, BucketWidth).Scan(&first, &last)
	if err != nil || !first.Valid {
		return sqldb.Span{}, err
	}
	return sqldb.Span{From: first.Int64, To: last.Int64 + BucketWidth}, nil
}
