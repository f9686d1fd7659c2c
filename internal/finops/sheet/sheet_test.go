package sheet

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parquet-go/parquet-go"
	"golang.org/x/text/encoding/unicode"
)

var spending = &Layout{Name: "spending", Columns: []Column{{Name: "team"}, {Name: "paid_at", Kind: Time}, {Name: "usd", Kind: Number}}}

// read returns a table's values on one line, or its first fault.
func read(file string, options Options) string {
	var rows []string
	for row, err := range Rows(strings.NewReader(file), options, spending) {
		if err != nil {
			return err.Error()
		}
		rows = append(rows, fmt.Sprint(row.Text("team"), " ", row.Time("paid_at").UTC().Format(time.DateTime), " ", row.Number("usd")))
		if row.Err() != nil {
			return row.Err().Error()
		}
	}
	return strings.Join(rows, " | ")
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	fmt.Fprint(w, text)
	w.Close()
	return b.String()
}

func TestEveryWayToSaveATableReadsAlike(t *testing.T) {
	const (
		clean = "team,paid_at,usd\ncafé,2026-04-03,1200\nTotal,2026-04-13,-2.5\n"
		want  = "café 2026-04-03 00:00:00 1200 | Total 2026-04-13 00:00:00 -2.5"
	)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	for name, file := range map[string]string{
		"clean":           clean,
		"gzip":            gzipped(clean),
		"byte-order mark": "\ufeff" + clean,
		"UTF-16 and tabs": utf16,
		"Windows-1252":    strings.NewReplacer("é", "\xe9", "\n", "\r\n").Replace(clean),
		"Macintosh":       strings.ReplaceAll(clean, "\n", "\r"),
		"German":          "sep=;\nteam;paid_at;usd\ncafé;03.04.2026;1.200\nTotal;13.04.2026;-2,5\nSumme;;1.197,5\n",
		"American":        "Team,Paid At,USD ($)\ncafé,4/3/26 12:00 AM,\"$1,200.00\"\nTotal,4/13/26,($2.50)\n",
		"British":         "team,paid_at,usd\ncafé,03/04/2026,\"1,200\"\nTotal,13/04/2026,2.5-\n",
		"month names":     "team,paid_at,usd\ncafé,\"Friday, April 3rd, 2026\",1 200\nTotal,13-Apr-26,−2.5\n",
		"serials":         "team,paid_at,usd\ncafé,46115,1.2E+03\nTotal,1776038400,-2.5\n",
		"offsets":         "team,paid_at,usd\ncafé,2026-04-03 05:30+0530,1200\nTotal,2026/04/12 19:00:00 -05:00,-2.5\n",
		"decorated":       "The \"April\" bill\n\nnote, usd ,team,paid_at\n,USD,,\nx,1200, café ,2026-04-03\n,,,\n---,---,---,---\n,-2.5,Total,2026-04-13,\nTotal,1197.5,,\n# end\n",
	} {
		if got := read(file, Options{}); got != want {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestTheAccountingFormatsDashIsZero(t *testing.T) {
	for _, zero := range []string{" $-   ", "$ -", "- $"} {
		if got := read("team,paid_at,usd\na,2026-04-03,"+zero+"\n", Options{}); got != "a 2026-04-03 00:00:00 0" {
			t.Errorf("%q gave %s", zero, got)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	const head = "team,paid_at,usd\n"
	for file, want := range map[string]string{
		"":                                     "empty or has no header",
		"team,paid_at\n":                       "no column usd",
		"team,paid_at,usd,USD\n":               "usd twice",
		"PK\x03\x04":                           "save the sheet as CSV",
		"u\x00s\x00d\x00":                      "save the file as UTF-8",
		"PAR1 and no more":                     "damaged",
		gzipped(head + "a,2026-04-03,1")[:40]:  "cut short",
		"Title\n" + head + "\na,03/04/2026,1":  `row 4, column paid_at: "03/04/2026" could have its day or its month first, and no other row settles it: give --date-order`,
		head + `a,2026-04-03,"1,200"`:          `row 2, column usd: "1,200" could be thousands or a fraction, and no other row settles it: give --decimal`,
		"team;paid_at;usd\na;2026-04-03;1.200": "--decimal",

		head + "a,13/04/2026,1\nb,04/13/2026,1":         "row 3, column paid_at",
		head + "a,2026-04-03,1.5\nb,2026-04-03,\"1,5\"": "row 3, column usd",

		head + "a,2026-04-03,1,200.00": "row 2 has 4 cells",
		head + "a,2026-04-03":          "ends before its column usd",
		head + "a,2026-02-30,1":        "not a date",
		head + "a,2026-04-03,#REF!":    "not a number",
		head + "a,2026-04-03,1h30":     "not a number",
		head + "a,2026-04-03,€5":       "other than dollars",
		head + "a,2026-04-03,1e99":     "too large",
		head + "a,2026-04-03,":         "has no value",
		head + "\"a,2026-04-03,1\n":    "row 2",
	} {
		if got := read(file, Options{}); !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q", file, got, want)
		}
	}
}

func TestOptionsSettleWhatAFileLeavesOpen(t *testing.T) {
	const file = "team;paid_at;usd\na;03/04/2026;1,200\n"
	for want, options := range map[string]Options{
		"a 2026-04-03 00:00:00 1.2":  {DateOrder: DayFirst, Decimal: Comma},
		"a 2026-03-03 15:00:00 1200": {DateOrder: MonthFirst, Decimal: Point, Zone: time.FixedZone("", 9*3600)},
	} {
		if got := read(file, options); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestParquetWithAMapAndAWideDecimal(t *testing.T) {
	type row struct {
		Team   map[string]string `parquet:"Team"`
		PaidAt int64             `parquet:"PaidAt,timestamp(millisecond)"`
		USD    [9]byte           `parquet:"usd,decimal(3:20)"`
	}
	var file bytes.Buffer
	minusOne := [9]byte(bytes.Repeat([]byte{0xff}, 9))
	if err := parquet.Write(&file, []row{{map[string]string{"env": "prod"}, 1776038400000, minusOne}, {nil, 1776038401000, [9]byte{7: 4, 8: 177}}}); err != nil {
		t.Fatal(err)
	}
	if got, want := read(file.String(), Options{}), `{"env":"prod"} 2026-04-13 00:00:00 -0.001 | {} 2026-04-13 00:00:01 1.201`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAYearOfTwoDigitsIsReadOnlyWhereItCanBeInOnePlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)))
		for dates, want := range map[string]string{
			"26/03/01":            "year first or last",
			"26/03/01 09:30":      "year first or last",
			"26/03/26,26/03/27":   "year first or last",
			"15/03/01":            "year first or last",
			"25/03/26":            "year first or last",
			"26 Mar 01":           "year first or last",
			"26/03/26":            "2026-03-26",
			"25/03/26,31/03/26":   "2026-03-25",
			"25-Mar-26,1-Apr-26":  "2026-03-25",
			"25.03.26,01.04.26":   "2026-03-25",
			"03/04/26,03/13/26":   "2026-03-04",
			"25/03/26,26/03/2026": "2026-03-25",
		} {
			file := "team,paid_at,usd\na," + strings.ReplaceAll(dates, ",", ",1\na,") + ",1\n"
			if got := read(file, Options{}); !strings.Contains(got, want) {
				t.Errorf("%s gave %s, want %s", dates, got, want)
			}
		}
	})
}
