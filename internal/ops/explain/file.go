package explain

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/textfile"
)

// longestRequest bounds the memory that a file can take. It is four times what a gateway accepts by default.
const longestRequest = 128 << 20

var errTooLong = fmt.Errorf("this is longer than %d MiB, which no request is; a log has one request on each line", longestRequest>>20)

// File is either one request's body, on any number of lines, or a log with a request on
// each line. It is read only once, so it can be a pipe.
type File struct {
	io.Closer
	name    string
	request []byte
	log     *lineReader
}

// Open reads as much of a file as shows which kind it is. With knownLog it is a log
// however it starts. The caller must close it.
func Open(path string, knownLog bool) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{Closer: file, name: path}
	if err := f.begin(file, knownLog); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// IsLog reports whether the file is anything more than one request's body.
func (f *File) IsLog() bool { return f.log != nil }

func (f *File) begin(file io.Reader, knownLog bool) error {
	unzipped, err := textfile.Gunzip(file)
	if err != nil {
		return err
	}
	text := textfile.NewReader(unzipped)
	var head bytes.Buffer
	isLog, err := opensLog(newLineReader(io.TeeReader(io.LimitReader(text, 2*longestRequest), &head)))
	switch {
	case err != nil:
		return err
	case isLog || knownLog:
		f.log = newLineReader(io.MultiReader(&head, text))
		return nil
	}
	if _, err := head.ReadFrom(io.LimitReader(text, longestRequest)); err != nil {
		return err
	}
	if head.Len() > longestRequest {
		return errTooLong
	}
	f.request = []byte(config.DecodeText(head.Bytes()))
	return checkOneRequest(f.request)
}

// opensLog reports whether the first line is a wrapper, or is a whole value with more after it.
// A log's first line may be broken, so a request on one of the next few counts too.
func opensLog(lines *lineReader) (bool, error) {
	const enough = 3
	sawValue := false
	for i := range enough {
		line, err := lines.next()
		switch {
		case errors.Is(err, io.EOF):
			return false, nil
		case err != nil:
			return false, fmt.Errorf("line %d: %w", lines.number, err)
		case sawValue:
			return true, nil
		}
		e, err := readEntry(line)
		if err == nil && (i > 0 || e.wrapped) {
			return true, nil
		}
		sawValue = i == 0 && line[0] == '{' && json.Valid(line)
	}
	return false, nil
}

// checkOneRequest knows the ways in which several requests are saved other than as a log.
func checkOneRequest(text []byte) error {
	var first, second json.RawMessage
	values := json.NewDecoder(bytes.NewReader(text))
	switch isJSON := values.Decode(&first) == nil; {
	case !isJSON:
		return nil // scanning it will say what is wrong
	case first[0] == '[':
		return errors.New("this is a JSON array; put one request on each line, as jq -c '.[]' does")
	case values.Decode(&second) == nil:
		return errors.New("this has several JSON values, but not a request on each line; jq -c . puts each on a line of its own")
	}
	return nil
}

// lineReader reads the lines that are not blank.
type lineReader struct {
	in     *bufio.Reader
	number int // of the line that was last read, or could not be
}

func newLineReader(text io.Reader) *lineReader {
	return &lineReader{in: bufio.NewReaderSize(text, 64<<10)}
}

// next returns a line that the caller may keep, or io.EOF.
func (r *lineReader) next() ([]byte, error) {
	for {
		r.number++
		var line []byte
		err := bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var piece []byte
			piece, err = r.in.ReadSlice('\n')
			if line = append(line, piece...); len(line) > longestRequest {
				return nil, errTooLong
			}
		}
		// Joining files leaves byte order marks in the middle.
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return nil, err
		case len(line) > 0:
			return line, nil
		case err != nil:
			return nil, io.EOF
		}
	}
}
