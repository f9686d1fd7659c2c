// Package textfile turns the files that people give to Sluice into UTF-8.
//
// A byte order mark selects UTF-8 or UTF-16, and is dropped. Any other file is
// passed on as it is. Nothing is guessed from a sample of the file.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotText describes a file with NUL characters in it. Such a file is binary,
// or is UTF-16 without a byte order mark.
var ErrNotText = errors.New("this is not text; save the file as UTF-8")

// NewReader returns the text of a file.
func NewReader(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

// Decode is like NewReader, for a file that is already in memory.
func Decode(file []byte) []byte {
	text, _ := io.ReadAll(NewReader(bytes.NewReader(file))) // every byte decodes to something
	return text
}

// Cell returns a spreadsheet's cell as UTF-8. Excel saves plain "CSV" as Windows-1252, with no mark to say so.
func Cell(cell string) string {
	if !utf8.ValidString(cell) {
		cell, _ = charmap.Windows1252.NewDecoder().String(cell) // every byte decodes
	}
	return cell
}

// Gunzip decompresses a file that is gzipped, and leaves any other as it is.
func Gunzip(file io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReader(file)
	if magic, _ := in.Peek(2); string(magic) != "\x1f\x8b" { // an error comes again at the next read
		return in, nil
	}
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return nil, err
	}
	return bufio.NewReader(unzipped), nil
}
