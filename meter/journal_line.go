package meter

// IsJournalLine reports whether a line starts with a checksum, as a segment's do.
func IsJournalLine(line []byte) bool {
	const mark = len(linePrefix) - 1
	return len(line) > len(linePrefix) && line[0] != '{' && line[mark] == ' ' && line[mark+1] == '{'
}

// JournalRecord returns the JSON in a segment's line, unless it is torn or damaged.
func JournalRecord(line []byte) (encoded []byte, intact bool) { return checkLine(line) }
