// Package textfile turns the files that people give to Sluice into UTF-8.
//
// A byte order mark selects UTF-8 or UTF-16, and is dropped. Any other file is
// taken to be UTF-8. Nothing is guessed from a sample of the file, so a
// character reads the same on the last line as on the first.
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
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// ErrNotText describes a file with NUL characters in it. Such a file is binary,
// or is UTF-16 without a byte order mark.
var ErrNotText = errors.New("this is not text; save the file as UTF-8")

// NewReader returns the text of a file. Bytes that are not UTF-8 become U+FFFD.
func NewReader(file io.Reader) io.Reader { return decode(file, unicode.UTF8.NewDecoder()) }

// NewSpreadsheetReader is like NewReader, but reads bytes that are not UTF-8 as
// Windows-1252, which is how Excel saves "CSV".
func NewSpreadsheetReader(file io.Reader) io.Reader {
	return decode(file, charmap.Windows1252.NewDecoder())
}

// Decode is like NewReader, for a file that is already in memory.
func Decode(file []byte) []byte {
	text, _ := io.ReadAll(NewReader(bytes.NewReader(file))) // every byte decodes to something
	return text
}

// decode gives the bytes that are not UTF-8 to other. The runes package reports
// them as U+FFFD, so a U+FFFD that is already in the file goes there too.
func decode(file io.Reader, other transform.Transformer) io.Reader {
	notUTF8 := runes.Predicate(func(r rune) bool { return r == utf8.RuneError })
	// UTF-8 goes through its decoder, because transform.Nop would cut a character in two at the end of a buffer.
	return transform.NewReader(file, transform.Chain(unicode.BOMOverride(transform.Nop), runes.If(notUTF8, other, unicode.UTF8.NewDecoder())))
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
