package ledger

import "encoding/binary"

func appendSized[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// unpacker gives only zero values once it has met damage.
type unpacker struct {
	rest    []byte
	damaged bool
}

// number reads what [binary.AppendUvarint] writes. Reports spend most of their
// time here, and unlike [binary.Uvarint] this is small enough to be inlined.
func (u *unpacker) number() (n uint64) {
	for i, b := range u.rest {
		if n |= uint64(b&0x7f) << (7 * i & 63); b < 0x80 {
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
