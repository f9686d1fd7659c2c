package ledger

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

// pile adds up sums by their labels. Each name is kept once, so that reading a
// million packed sums allocates nothing and hashes no text.
type pile struct {
	names []string // by id; 0 is the empty name
	ids   map[string]uint32
	sums  map[pileKey]*vector
}

type pileKey struct {
	tagName uint32
	labels  [dimensionCount]uint32
}

func newPile() *pile {
	return &pile{names: []string{""}, ids: map[string]uint32{"": 0}, sums: map[pileKey]*vector{}}
}

func (p *pile) id(name string) uint32 {
	id, known := p.ids[name]
	if !known {
		id = uint32(len(p.names))
		p.names, p.ids[name] = append(p.names, name), id
	}
	return id
}

func (p *pile) key(tagName string, labels *Labels) pileKey {
	key := pileKey{tagName: p.id(tagName)}
	for d, label := range labels {
		if label != "" {
			key.labels[d] = p.id(label)
		}
	}
	return key
}

func (p *pile) labels(key pileKey) (labels Labels) {
	for d, id := range key.labels {
		labels[d] = p.names[id]
	}
	return labels
}

func (p *pile) at(key pileKey) *vector {
	v := p.sums[key]
	if v == nil {
		v = new(vector)
		p.sums[key] = v
	}
	return v
}

func (v *vector) add(other *vector) {
	for i, n := range other {
		v[i] = plus(v[i], n)
	}
}

// pack writes the number of dimensions, the names, and then for each key: its
// ids, a bit for each sum that is not zero, and those sums.
func (p *pile) pack() []byte {
	b := binary.AppendUvarint(nil, uint64(dimensionCount))
	b = binary.AppendUvarint(b, uint64(len(p.names)))
	for _, name := range p.names {
		b = appendSized(b, name)
	}
	for key, v := range p.sums {
		var present uint64
		for i, n := range v {
			present |= uint64(one(n != 0)) << i
		}
		if present == 0 {
			continue
		}
		b = binary.AppendUvarint(b, uint64(key.tagName))
		for _, id := range key.labels {
			b = binary.AppendUvarint(b, uint64(id))
		}
		b = binary.AppendUvarint(b, present)
		for ; present != 0; present &= present - 1 {
			b = binary.AppendVarint(b, v[bits.TrailingZeros64(present)])
		}
	}
	return b
}

var errDamagedSums = errors.New("a row of the table sums is damaged")

// unpack adds packed sums under the keys that place gives them, and passes over those that it refuses.
func (p *pile) unpack(row []byte, place func(*pileKey) bool) error {
	if len(row) == 0 {
		return nil
	}
	u := unpacker{rest: row}
	dimensions, names := u.number(), u.number()
	if dimensions > uint64(dimensionCount) || names > uint64(len(row)) {
		return errDamagedSums
	}
	ids := make([]uint32, names)
	for i := range ids {
		ids[i] = p.id(string(u.sized()))
	}
	id := func() uint32 {
		if i := u.number(); i < names {
			return ids[i]
		}
		u = unpacker{damaged: true}
		return 0
	}
	var key pileKey
	var refused vector
	for len(u.rest) > 0 {
		key = pileKey{tagName: id()}
		for d := range dimensions {
			key.labels[d] = id()
		}
		v, present := &refused, u.number()
		if bits.Len64(present) > len(v) {
			return errDamagedSums
		}
		if place(&key) {
			v = p.at(key)
		}
		for ; present != 0; present &= present - 1 {
			i := bits.TrailingZeros64(present)
			v[i] = plus(v[i], u.signed())
		}
	}
	if u.damaged {
		return errDamagedSums
	}
	return nil
}
