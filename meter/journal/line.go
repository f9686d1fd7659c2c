package journal

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"hash/crc32"

	"github.com/sluice-gateway/sluice/meter"
)

// A segment holds one line for each record: the CRC-32C of its JSON in eight
// hex digits, a space, the JSON and a newline. Empty lines mean nothing.
const linePrefix = "00000000 "

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendLine(b []byte, r *meter.Record) []byte {
	start := len(b)
	b = r.AppendStored(append(b, linePrefix...))
	prefix := checksumPrefix(b[start+len(linePrefix):])
	copy(b[start:], prefix[:])
	return append(b, '\n')
}

// Payload returns the JSON in a segment's line, unless it is torn or damaged.
func Payload(line []byte) (data []byte, ok bool) {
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

// IsLine reports whether a line starts with a checksum, as a segment's do.
func IsLine(line []byte) bool {
	const mark = len(linePrefix) - 1
	return len(line) > len(linePrefix) && line[0] != '{' && line[mark] == ' ' && line[mark+1] == '{'
}

// hasID reports whether a record's JSON, as this package writes it, has the id.
func hasID(encoded []byte, id string) bool {
	_, rest, _ := bytes.Cut(encoded, []byte(`,"id":"`))
	return len(rest) > len(id) && string(rest[:len(id)]) == id && rest[len(id)] == '"'
}

// outcomeLine is the JSON of a journal's line that holds an outcome and not a record.
type outcomeLine struct {
	Outcome meter.Outcome `json:"outcome"`
}

const outcomeOpening = `{"outcome":`

func holdsOutcome(line []byte) bool {
	return len(line) > len(linePrefix) && bytes.HasPrefix(line[len(linePrefix):], []byte(outcomeOpening))
}

// EncodeOutcome returns the JSON that a line has for an outcome.
func EncodeOutcome(o meter.Outcome) ([]byte, error) { return json.Marshal(outcomeLine{o}) }

// DecodeOutcome reads the JSON of a segment's line, if it is that of an outcome.
func DecodeOutcome(encoded []byte) (meter.Outcome, bool) {
	var line outcomeLine
	ok := bytes.HasPrefix(encoded, []byte(outcomeOpening)) && json.Unmarshal(encoded, &line) == nil
	return line.Outcome, ok
}

// outcomesIn returns the intact outcomes among some lines, and counts the damaged ones.
func outcomesIn(data []byte) (outcomes []meter.Outcome, corrupt int64) {
	for line := range bytes.SplitSeq(data, []byte("\n")) {
		if !holdsOutcome(line) {
			continue
		}
		encoded, intact := Payload(line)
		if outcome, ok := DecodeOutcome(encoded); intact && ok {
			outcomes = append(outcomes, outcome)
		} else {
			corrupt++
		}
	}
	return outcomes, corrupt
}
