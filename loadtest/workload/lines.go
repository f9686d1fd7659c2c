package workload

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/sluice-gateway/sluice/internal/textfile"
)

const longestLine = 16 << 20

// errEnough ends a reading early, and is no failure.
var errEnough = errors.New("enough rows")

// readLines calls take with each line that is not blank, however the file was
// saved: gzipped, with a byte order mark, as UTF-16, with CRLF. It adds the
// file and line to take's errors.
func readLines(path string, take func(line []byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := textfile.Gunzip(file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	lines := bufio.NewScanner(textfile.NewReader(content))
	lines.Buffer(nil, longestLine)
	number := 1
	for ; lines.Scan(); number++ {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		switch err := take(line); {
		case errors.Is(err, errEnough):
			return nil
		case err != nil && lines.Err() != nil:
			return fmt.Errorf("%s:%d: %w", path, number, lines.Err()) // the failed read cut the line short
		case err != nil:
			return fmt.Errorf("%s:%d: %w", path, number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s:%d: %w", path, number, err)
	}
	return nil
}

// decodeRow reads a line of JSON. Its errors speak of the row and not of Go's types.
func decodeRow(line []byte, row any) error {
	err := json.Unmarshal(line, row)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return fmt.Errorf("a row must be a JSON object, and this is a JSON %s", wrong.Value)
		}
		return fmt.Errorf("%s cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	if err != nil {
		return fmt.Errorf("not JSON: %w", err)
	}
	return nil
}
