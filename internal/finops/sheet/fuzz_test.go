package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

var fuzzedLayout = &Layout{Name: "a table", Columns: []Column{{Name: "at", Kind: Time}, {Name: "usd", Kind: Number}, {Name: "team", Optional: true}}}

// rowsIn returns the values in a file, and whether it was refused.
func rowsIn(t *testing.T, file io.Reader) (rows []string, refused bool) {
	for row, err := range Rows(file, Options{}, fuzzedLayout) {
		var values string
		if err == nil {
			values = fmt.Sprintf("%s %s %s", row.Time("at").UTC().Format(time.RFC3339), row.Number("usd"), row.Text("team"))
			err = row.Err()
		}
		if _, isFilesFault := errors.AsType[*Error](err); isFilesFault {
			return rows, true
		} else if err != nil {
			t.Fatalf("the file is not blamed for %v", err)
		}
		rows = append(rows, values)
	}
	return rows, false
}

func tableOf(tb testing.TB, format Format, cells ...string) []byte {
	var file bytes.Buffer
	w := format(&file, fuzzedLayout.Columns)
	if err := errors.Join(w.Write(cells), w.Close()); err != nil {
		tb.Fatal(err)
	}
	return file.Bytes()
}

// FuzzRows checks that a text file reads the same however it arrives.
func FuzzRows(f *testing.F) {
	f.Add("Bill\nsep=;\nAt;USD ($);Team\n1/2/2026;1.200;\"a;\"\"b\"\n13.02.2026 9:30 PM;(1.200,5);\xe9\nTotal;3;\n")
	f.Add("\ufeffusd\tat\r$1,200\t2026-03-01T09:30:00+05:30\r-\tMarch 1, 2026\r")
	f.Add("\xff\xfea\x00t\x00,\x00u\x00s\x00d\x00\n\x004\x006\x000\x000\x000\x00,\x001\x00")
	f.Fuzz(func(t *testing.T, file string) {
		if strings.HasPrefix(file, "\x1f\x8b") {
			return
		}
		want, wantRefusal := rowsIn(t, strings.NewReader(file))
		for _, other := range []io.Reader{iotest.OneByteReader(strings.NewReader(file)), strings.NewReader(gzipped(file))} {
			if got, refused := rowsIn(t, other); !slices.Equal(got, want) || refused != wantRefusal {
				t.Fatalf("got %q, refused %v; want %q, %v", got, refused, want, wantRefusal)
			}
		}
	})
}

// FuzzNumber checks that what is dropped from around a number never changes its digits.
func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"-1.5e3", "(US$ 1,200.50)", "1.200,5 hours", "12,34,567-", "1'000", "$ -", ".5"} {
		f.Add(seed)
	}
	plain, notDigit := regexp.MustCompile(`^-?\d+(\.\d+)?(e-?\d\d?)?$`), regexp.MustCompile(`[eE].*|\D`)
	digits := func(text string) string { return strings.Trim(notDigit.ReplaceAllString(text, ""), "0") }
	f.Fuzz(func(t *testing.T, text string) {
		for _, mark := range []DecimalMark{"", Point, Comma} {
			n, err := parseNumber(text, mark)
			if err == nil && (digits(n.String()) != digits(text) || n.IsNegative() && !strings.ContainsAny(text, "-−–(")) {
				t.Errorf("%q with the mark %q is %s", text, mark, n)
			}
			if mark == Point && plain.MatchString(text) {
				if want, _ := new(big.Rat).SetString(text); err != nil || n.Rat().Cmp(want) != 0 {
					t.Errorf("%q is %s (%v)", text, n, err)
				}
			}
		}
	})
}

// FuzzParquet reads back what was written, and then the same file with some bytes overwritten.
func FuzzParquet(f *testing.F) {
	f.Add(uint32(1772358067), int64(-1_200_500_000), uint16(30), []byte{0xff})
	f.Add(uint32(0), int64(1), uint16(400), []byte{0})
	f.Fuzz(func(t *testing.T, seconds uint32, billionths int64, at uint16, damage []byte) {
		cells := []string{time.Unix(1e9+int64(seconds%2e9), 0).UTC().Format(time.RFC3339), meter.USD(billionths % 9e18).String(), "é"}
		file := tableOf(t, Parquet, cells...)
		for _, whole := range [][]byte{file, tableOf(t, CSV, cells...)} {
			if rows, refused := rowsIn(t, bytes.NewReader(whole)); refused || !slices.Equal(rows, []string{strings.Join(cells, " ")}) {
				t.Fatalf("%q reads as %q from %q", cells, rows, whole)
			}
		}
		copy(file[int(at)%len(file):], damage)
		rowsIn(t, bytes.NewReader(file))
	})
}
