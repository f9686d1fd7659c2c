package workload

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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
	content, err := decoded(file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	lines := bufio.NewScanner(content)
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
			return fmt.Errorf("%s:%d: %w", path, number, lines.Err()) // which cut the line short
		case err != nil:
			return fmt.Errorf("%s:%d: %w", path, number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s:%d: %w", path, number, err)
	}
	return nil
}

func decoded(file io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(file)
	var content io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" { // a failed read comes again
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		content = unzipped
	}
	return transform.NewReader(content, unicode.BOMOverride(transform.Nop)), nil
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
