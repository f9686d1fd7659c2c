package sheet

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func open(file io.Reader, options Options, layouts []*Layout) (*table, error) {
	in, err := Decode(file)
	if err != nil {
		return nil, err
	}
	t := &table{Options: options}
	switch {
	case startsWith(in, "PAR1"):
		err = t.openParquet(in, layouts)
	case startsWith(in, "PK\x03\x04"), startsWith(in, "\xd0\xcf\x11\xe0"):
		err = Errorf("this is a workbook or a zip archive: save the sheet as CSV")
	default:
		err = t.openText(in, layouts)
	}
	if err != nil {
		return nil, err
	}
	if t.Zone == nil || t.layout.UTC {
		t.Zone = time.UTC
	}
	return t, nil
}

// Decode undoes gzip and UTF-16, and drops a byte-order mark.
func Decode(file io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReader(file)
	if startsWith(in, "\x1f\x8b") {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, Unreadable(err)
		}
		in = bufio.NewReader(unzipped)
	}
	start, _ := in.Peek(2) // an error comes again at the next read
	switch {
	case startsWith(in, "\xef\xbb\xbf"):
		_, err := in.Discard(3)
		return in, err
	case startsWith(in, "\xff\xfe"), bytes.IndexByte(start, 0) == 1:
		return fromUTF16(in, unicode.LittleEndian), nil
	case startsWith(in, "\xfe\xff"), bytes.IndexByte(start, 0) == 0:
		return fromUTF16(in, unicode.BigEndian), nil
	}
	return in, nil
}

// Unreadable returns the [Error] for a file that fails part of the way through.
func Unreadable(cause error) error {
	return Errorf("the file is damaged or cut short: %v", cause)
}

func fromUTF16(in io.Reader, order unicode.Endianness) *bufio.Reader {
	return bufio.NewReader(transform.NewReader(in, unicode.UTF16(order, unicode.UseBOM).NewDecoder()))
}

func startsWith(in *bufio.Reader, magic string) bool {
	start, _ := in.Peek(len(magic)) // an error comes again at the next read
	return string(start) == magic
}
