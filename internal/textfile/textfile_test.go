package textfile_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice-gateway/sluice/internal/textfile"
)

// lateAccents has nothing but ASCII in its first 40 kB, and then accents on both sides of several buffers' ends.
var lateAccents = strings.Repeat("plain,1\n", 5000) + strings.Repeat("Zürich café,€5 “net”\n", 1000) + "é"

func saved(t *testing.T, text string, as encoding.Encoding) string {
	t.Helper()
	file, err := as.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// assertReads checks the text of a file that arrives whole, and that arrives a byte at a time.
func assertReads(t *testing.T, file, want string) {
	t.Helper()
	for _, in := range []io.Reader{strings.NewReader(file), iotest.OneByteReader(strings.NewReader(file))} {
		got, err := io.ReadAll(textfile.NewReader(in))
		if err != nil || string(got) != want {
			t.Errorf("read %d bytes ending %q (%v), want %d", len(got), got[max(0, len(got)-30):], err, len(want))
		}
	}
}

func TestUnicodeReadsAlikeHoweverItIsSaved(t *testing.T) {
	text := lateAccents + "東京 🙂 \uFFFD"
	for name, as := range map[string]encoding.Encoding{
		"UTF-8":             unicode.UTF8,
		"UTF-8 with a mark": unicode.UTF8BOM,
		"UTF-16LE":          unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":          unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		t.Run(name, func(t *testing.T) {
			assertReads(t, saved(t, text, as), text)
		})
	}
}

func TestNoCharacterIsCutAtTheEndOfABuffer(t *testing.T) {
	for shift := range 8 {
		text := strings.Repeat("a", shift) + strings.Repeat("é€ ”x", 3000)
		for _, as := range []encoding.Encoding{unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
			assertReads(t, saved(t, text, as), text)
		}
	}
}

func TestACellIsWhollyWindows1252OrWhollyUTF8(t *testing.T) {
	// In Windows-1252, some neighbouring characters of these happen to be valid UTF-8.
	for _, want := range []string{"„Groß“", "«\u00a0Santé\u00a0»", "CAFÉ’S équipe"} {
		for _, cell := range []string{want, saved(t, want, charmap.Windows1252)} {
			if got := textfile.Cell(string(textfile.Decode([]byte(cell)))); got != want {
				t.Errorf("%q reads as %q, want %q", cell, got, want)
			}
		}
	}
	if got := textfile.Cell("caf\uFFFD"); got != "caf\uFFFD" {
		t.Errorf("a replacement character reads as %q", got)
	}
}
