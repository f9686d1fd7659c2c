package meter

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"hash/crc32"
)

// A segment holds one line for each record: the CRC-32C of its JSON in eight
// hex digits, a space, the JSON and a newline. Empty lines mean nothing.
const linePrefix = "00000000 "

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendLine(b []byte, r *Record) []byte {
	start := len(b)
	b = r.AppendStored(append(b, linePrefix...))
	prefix := checksumPrefix(b[start+len(linePrefix):])
	copy(b[start:], prefix[:])
	return append(b, '\n')
}

// JournalRecord returns the JSON in a segment's line, unless it is torn or damaged.
func JournalRecord(line []byte) (data []byte, ok bool) {
	if len(line) < len(linePrefix) {
		return nil, false
	}
	data = line[len(linePrefix):]
	prefix := checksumPrefix(data)
	return data, bytes.HasPrefix(line, prefix[:])
}

func checksumPrefix(data []byte) (prefix [len(linePrefix)]byte) {
	var sum [crc32.Size]byte
	binary.BigEndian.PutUint32(sum[:], crc32.Checksum(data, castagnoli))
	n := hex.Encode(prefix[:], sum[:])
	prefix[n] = ' '
	return prefix
}

// AsJournalJSON returns what [JournalOutcome] reads.
func (o Outcome) AsJournalJSON() ([]byte, error) { return json.Marshal(outcomeLine{o}) }

// IsJournalLine reports whether a line starts with a checksum, as a segment's do.
func IsJournalLine(line []byte) bool {
	const mark = len(linePrefix) - 1
	return len(line) > len(linePrefix) && line[0] != '{' && line[mark] == ' ' && line[mark+1] == '{'
}

// hasID reports whether a record's JSON, as this package writes it, has the id.
func hasID(encoded []byte, id string) bool {
	_, rest, _ := bytes.Cut(encoded, []byte(`,"id":"`))
	return len(rest) > len(id) && string(rest[:len(id)]) == id && rest[len(id)] == '"'
}
