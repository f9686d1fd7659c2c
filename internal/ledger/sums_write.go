package ledger

import (
	"context"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// bucketWidth is the narrowest slot of sums. Every time zone in use is a whole
// number of these from UTC, so its hours and days are whole buckets.
const bucketWidth = int64(15 * time.Minute)

func bucketStart(t int64) int64 { return floorTo(t, bucketWidth) }

var sumsTable = slotTable{name: "sums", widths: []int64{bucketWidth, int64(time.Hour), int64(24 * time.Hour)}, merge: mergeSums}

// slotSums has each record once in all, and once for each of its tags in tagged.
type slotSums struct{ all, tagged *pile }

func newSlotSums() slotSums { return slotSums{newPile(), newPile()} }

func (s slotSums) pack() packed {
	if len(s.tagged.sums) == 0 {
		return packed{main: s.all.pack(), detail: []byte{}}
	}
	return packed{s.all.pack(), s.tagged.withFewTags().pack()}
}

func mergeSums(rows []packed) (packed, error) {
	if len(rows) == 1 {
		return rows[0], nil
	}
	s, unmoved := newSlotSums(), func(*pileKey) bool { return true }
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

// addTagged counts sums under each of a record's tags, and the first edition's labels.
func (s slotSums) addTagged(r *meter.Record, v *vector) {
	labels := labelsOf(r)
	clear(labels[firstDimensions:])
	for _, tag := range r.Tags {
		labels[Tag] = tag.Value
		s.tagged.at(s.tagged.key(tag.Key, &labels)).add(v)
	}
}

// sumsTally is what a transaction adds to the sums, by the start of the bucket.
type sumsTally map[int64]bucketSums

// bucketSums has a slot for the first edition, and one for this release's if that is a later one.
type bucketSums struct{ first, added slotSums }

// add counts sums under a record's arrival, labels and tags. Negative sums take back earlier ones.
func (t sumsTally) add(r *meter.Record, sums Sums) {
	start := bucketStart(nanos(r.Time))
	bucket, has := t[start]
	if !has {
		bucket = bucketSums{newSlotSums(), newSlotSums()}
		t[start] = bucket
	}
	labels, v := labelsOf(r), sums.vector()
	clear(labels[firstDimensions:])
	bucket.first.all.at(bucket.first.all.key("", &labels)).add(&v)
	if len(r.Tags) > 0 {
		bucket.first.addTagged(r, &v)
	}
	if edition > 0 {
		bucket.added.addToEdition(r, &v)
	}
}

func (t sumsTally) write(ctx context.Context, tx *txn) error {
	var rows [][]any
	added := map[int64]slotSums{}
	for start, bucket := range t {
		rows, added[start] = append(rows, bucket.first.pack().row(loose, start)), bucket.added
	}
	if err := sumsTable.insert(ctx, tx, rows); err != nil {
		return err
	}
	return writeAdded(ctx, tx, added)
}
