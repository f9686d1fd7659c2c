package sheet

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"strings"

	"github.com/sluice-gateway/sluice/internal/textfile"
)

const (
	separators = ",;\t|"
	// maxTitleLines is how far down a header is looked for.
	maxTitleLines = 100
)

type csvSource struct {
	reader *csv.Reader
	above  int // the lines before the reader's first
}

// openText tries each line with each separator until one is a header. So a
// title and Excel's "sep=;" need no rules of their own.
func (t *table) openText(in *bufio.Reader, layouts []*Layout) error {
	in = withLineFeeds(in)
	search := headerSearch{layouts: layouts}
	for line := 1; line <= maxTitleLines; line++ {
		text, err := in.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return Unreadable(err)
		}
		if strings.ContainsRune(text, 0) {
			return Errorf("row %d: %v", line, textfile.ErrNotText)
		}
		for _, separator := range separators {
			names, _ := newCSVReader(strings.NewReader(text), separator).Read() // a title need not be CSV
			t.header = search.try(names)
			if t.header != nil {
				t.source = &csvSource{newCSVReader(in, separator), line}
				t.pointIsLikely = separator == ','
				return t.checkNames()
			}
		}
		if err != nil {
			break
		}
	}
	return search.failure()
}

func newCSVReader(in io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(in)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = separator, -1, true
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

// withLineFeeds mends the lone carriage returns of Excel's "CSV (Macintosh)".
func withLineFeeds(in *bufio.Reader) *bufio.Reader {
	start, _ := in.Peek(in.Size()) // an error comes again at the next read
	if bytes.ContainsRune(start, '\n') || !bytes.ContainsRune(bytes.TrimSuffix(start, []byte("\r")), '\r') {
		return in
	}
	return bufio.NewReader(returnsAsFeeds{in})
}

type returnsAsFeeds struct{ io.Reader }

func (r returnsAsFeeds) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for i, b := range p[:n] {
		if b == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}

func (s *csvSource) next() (int, []string, error) {
	cells, err := s.reader.Read()
	if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
		return 0, nil, Errorf("row %d: %v; put the cell in quotes, and double the quotes inside it", s.above+malformed.StartLine, malformed.Err)
	} else if errors.Is(err, io.EOF) {
		return 0, nil, err
	} else if err != nil {
		return 0, nil, Unreadable(err)
	}
	line, _ := s.reader.FieldPos(0)
	return s.above + line, cells, nil
}

func (*csvSource) Close() error { return nil }
