package rollup

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

// pack writes a base row: the number of dimensions, the names, and then for each key: its
// ids, a bit for each sum that is not zero, and those sums.
func (p *sumMap) pack() []byte {
	b := p.appendNames(binary.AppendUvarint(nil, baseDimensions))
	for key, v := range p.sums {
		var present uint64
		for i, n := range v[:baseSums] {
			present |= uint64(one(n != 0)) << i
		}
		if present == 0 {
			continue
		}
		b = binary.AppendUvarint(key.appendIDs(b, baseDimensions), present)
		for ; present != 0; present &= present - 1 {
			b = binary.AppendVarint(b, v[bits.TrailingZeros64(present)])
		}
	}
	return b
}

func (p *sumMap) appendNames(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(p.names)))
	for _, name := range p.names {
		b = appendSized(b, name)
	}
	return b
}

func (key sumKey) appendIDs(b []byte, dimensions int) []byte {
	b = binary.AppendUvarint(b, uint64(key.tagName))
	for _, id := range key.labels[:dimensions] {
		b = binary.AppendUvarint(b, uint64(id))
	}
	return b
}

// readNames returns the map's id for each of a row's names.
func (p *sumMap) readNames(u *unpacker) []uint32 {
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

// unpack adds packed sums to the map. Accept may change a key, or refuse it to have its sums skipped.
func (p *sumMap) unpack(row []byte, accept func(*sumKey) bool) error {
	if len(row) == 0 {
		return nil
	}
	u := unpacker{rest: row}
	dimensions := u.number()
	if dimensions != baseDimensions {
		return errDamagedSums
	}
	ids := p.readNames(&u)
	var key sumKey
	var refused vector
	for len(u.rest) > 0 {
		key = sumKey{tagName: u.id(ids)}
		for d := range baseDimensions {
			key.labels[d] = u.id(ids)
		}
		v, present := &refused, u.number()
		if bits.Len64(present) > baseSums {
			return errDamagedSums
		}
		if accept(&key) {
			v = p.at(key)
		}
		for ; present != 0; present &= present - 1 {
			i := bits.TrailingZeros64(present)
			v[i] = Plus(v[i], u.signed())
		}
	}
	if u.damaged {
		return errDamagedSums
	}
	return nil
}

func appendSized[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// unpacker reads a packed row. Once it has met damage, it returns only zero values.
type unpacker struct {
	rest    []byte
	damaged bool
}

// number reads what [binary.AppendUvarint] writes. Reports spend most of their
// time here, and unlike [binary.Uvarint] this is small enough to be inlined.
func (u *unpacker) number() (n uint64) {
	for i, b := range u.rest {
		n |= uint64(b&0x7f) << (7 * i & 63)
		if b < 0x80 {
			u.rest = u.rest[i+1:]
			return n
		}
	}
	u.rest, u.damaged = nil, true
	return 0
}

// signed reads what [binary.AppendVarint] writes.
func (u *unpacker) signed() int64 {
	n := u.number()
	return int64(n>>1) ^ -int64(n&1)
}

func (u *unpacker) sized() []byte {
	size := u.number()
	if size > uint64(len(u.rest)) {
		*u = unpacker{damaged: true}
		return nil
	}
	field := u.rest[:size]
	u.rest = u.rest[size:]
	return field
}
