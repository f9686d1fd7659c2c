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

func (u *unpacker) number() uint64 {
	n, size := binary.Uvarint(u.rest)
	if size <= 0 {
		*u = unpacker{damaged: true}
		return 0
	}
	u.rest = u.rest[size:]
	return n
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
