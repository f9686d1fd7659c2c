package ledger

import (
	"encoding/binary"
	"maps"
	"math"
	"reflect"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/slo"
)

// byLabels returns a pile's sums apart from the ids that it happened to give out.
func byLabels(p *pile) map[string]map[Labels]vector {
	byTag := map[string]map[Labels]vector{}
	for key, v := range p.sums {
		if tag := p.names[key.tagName]; *v != (vector{}) {
			if byTag[tag] == nil {
				byTag[tag] = map[Labels]vector{}
			}
			byTag[tag][p.labels(key)] = *v
		}
	}
	return byTag
}

// FuzzPackedSums checks that sums come back as they were packed, whether built here or read from any bytes.
func FuzzPackedSums(f *testing.F) {
	seed := newPile()
	*seed.at(seed.key("env", &Labels{"a", "b"})) = vector{1, 0, -300, 43: math.MaxInt64}
	f.Add(seed.pack())
	f.Add([]byte{1, 1, 0, 0, 1, 1})
	everything := func(*pileKey) bool { return true }
	f.Fuzz(func(t *testing.T, row []byte) {
		p := newPile()
		if p.unpack(row, everything) != nil {
			p = newPile()
		}
		v := p.at(p.key("", &Labels{string(row)}))
		for i := range v {
			v[i], _ = binary.Varint(row[min(i, len(row)):])
		}
		back, packed := newPile(), p.pack()
		if err := back.unpack(packed, everything); err != nil || !maps.EqualFunc(byLabels(back), byLabels(p), maps.Equal) {
			t.Fatalf("got %v (%v), want %v", byLabels(back), err, byLabels(p))
		}
		if newPile().unpack(packed[:len(packed)-1], everything) == nil {
			t.Error("took a row that was cut short")
		}
	})
}

// FuzzPackedService does the same for the counts of the table service.
func FuzzPackedService(f *testing.F) {
	seed := modelServices{}
	*seed.of("m", slo.Series{Class: "batch", Team: "a"}).Fields()[0] = 300
	f.Add(seed.pack().main)
	f.Add(seed.pack().main[3:])
	f.Fuzz(func(t *testing.T, row []byte) {
		read, back := modelServices{}, modelServices{}
		if unpackService(packed{main: row}, read.of) != nil {
			return
		}
		if err := unpackService(read.pack(), back.of); err != nil || !reflect.DeepEqual(back, read) {
			t.Errorf("got %v (%v), want %v", back, err, read)
		}
	})
}
