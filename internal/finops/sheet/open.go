package sheet

import (
	"bufio"
	"io"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/textfile"
)

func open(file io.Reader, options Options, layouts []*Layout) (*table, error) {
	in, err := textfile.Gunzip(file)
	if err != nil {
		return nil, Unreadable(err)
	}
	if options.Now.IsZero() {
		options.Now = clock.System.Now()
	}
	t := &table{Options: options}
	switch {
	case startsWith(in, "PAR1"):
		err = t.openParquet(in, layouts)
	case startsWith(in, "PK\x03\x04"), startsWith(in, "\xd0\xcf\x11\xe0"):
		err = Errorf("this is a workbook or a zip archive: save the sheet as CSV")
	default:
		err = t.openText(bufio.NewReader(textfile.NewReader(in)), layouts)
	}
	if err != nil {
		return nil, err
	}
	if t.Zone == nil || t.layout.UTC {
		t.Zone = time.UTC
	}
	return t, nil
}

// Unreadable returns the [Error] for a file that fails part of the way through.
func Unreadable(cause error) error {
	return Errorf("the file is damaged or cut short: %v", cause)
}

func startsWith(in *bufio.Reader, magic string) bool {
	start, _ := in.Peek(len(magic)) // an error comes again at the next read
	return string(start) == magic
}
