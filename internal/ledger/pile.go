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

// pack writes a row of the first edition: the number of dimensions, the names, and then for each key: its
// ids, a bit for each sum that is not zero, and those sums.
func (p *pile) pack() []byte {
	b := p.appendNames(binary.AppendUvarint(nil, firstDimensions))
	for key, v := range p.sums {
		var present uint64
		for i, n := range v[:firstSums] {
			present |= uint64(one(n != 0)) << i
		}
		if present == 0 {
			continue
		}
		b = binary.AppendUvarint(key.appendIDs(b, firstDimensions), present)
		for ; present != 0; present &= present - 1 {
			b = binary.AppendVarint(b, v[bits.TrailingZeros64(present)])
		}
	}
	return b
}

func (p *pile) appendNames(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(p.names)))
	for _, name := range p.names {
		b = appendSized(b, name)
	}
	return b
}

func (key pileKey) appendIDs(b []byte, dimensions int) []byte {
	b = binary.AppendUvarint(b, uint64(key.tagName))
	for _, id := range key.labels[:dimensions] {
		b = binary.AppendUvarint(b, uint64(id))
	}
	return b
}

// readNames returns the pile's id for each of a row's names.
func (p *pile) readNames(u *unpacker) []uint32 {
	names := u.number()
	if names > uint64(len(u.rest)) {
		*u = unpacker{damaged: true}
		return nil
	}
	ids := make([]uint32, names)
	for i := range ids {
		ids[i] = p.id(string(u.sized()))
	}
	return ids
}

// id reads the number of one of a row's names, and returns its id.
func (u *unpacker) id(ids []uint32) uint32 {
	if i := u.number(); i < uint64(len(ids)) {
		return ids[i]
	}
	*u = unpacker{damaged: true}
	return 0
}

var errDamagedSums = errors.New("a row of the table sums is damaged")

// unpack adds packed sums under the keys that place gives them, and passes over those that it refuses.
func (p *pile) unpack(row []byte, place func(*pileKey) bool) error {
	if len(row) == 0 {
		return nil
	}
	u := unpacker{rest: row}
	dimensions := u.number()
	if dimensions > firstDimensions {
		return errDamagedSums
	}
	ids := p.readNames(&u)
	var key pileKey
	var refused vector
	for len(u.rest) > 0 {
		key = pileKey{tagName: u.id(ids)}
		for d := range dimensions {
			key.labels[d] = u.id(ids)
		}
		v, present := &refused, u.number()
		if bits.Len64(present) > firstSums {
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
