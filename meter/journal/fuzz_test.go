package journal

import (
	"encoding/binary"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// filler gives every field a value, so that one which the format forgets is noticed.
type filler struct {
	numbers []byte
	texts   []string
	taken   int
}

func (f *filler) number() int64 {
	n, size := binary.Varint(f.numbers)
	f.numbers = f.numbers[max(size, -size):]
	return n
}

func (f *filler) fill(v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(0, f.number()).In(time.FixedZone("", 3600))))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field)
		}
		if known := v.FieldByName("Known"); known.IsValid() && !known.Bool() {
			v.SetZero()
		}
	case v.Kind() == reflect.Slice:
		for i := range int(f.number() & 3) {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			f.fill(v.Index(i))
		}
	case v.Kind() == reflect.String:
		v.SetString(f.texts[f.taken%len(f.texts)])
		f.taken++
	case v.Kind() == reflect.Bool:
		v.SetBool(f.number()&1 == 1)
	default:
		v.SetInt(f.number())
	}
}

// recordsFrom makes records whose texts are the words of texts in turn.
func recordsFrom(numbers []byte, texts string) []meter.Record {
	f, records := filler{numbers: numbers, texts: strings.Split(texts, " ")}, make([]meter.Record, 3)
	for i := range records {
		f.fill(reflect.ValueOf(&records[i]).Elem())
		records[i].ID += strconv.Itoa(i)
	}
	return records
}

func delivered(t *testing.T, data []byte, decoded []*meter.Record) (records []meter.Record, corrupt int64) {
	_, corrupt, err := deliver(data, decoded, func(batch Batch, _ []meter.Outcome) error {
		for r := range batch {
			records = append(records, *r)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return records, corrupt
}

// FuzzJournal writes three records, and reads them before and after some bytes are cut out or put in.
func FuzzJournal(f *testing.F) {
	f.Add([]byte(strings.Repeat("\x02\x8e\x01\x05\x06\x01", 30)), "a unknown  \"é\\\n\u2028 b", uint16(40), uint16(1), []byte("\n"))
	f.Add([]byte("\x02\x00\x02\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "a", uint16(900), uint16(65535), []byte{})
	f.Add([]byte{}, strings.Repeat("a ", 30)+"\xff", uint16(3), uint16(0), []byte{0})
	f.Fuzz(func(t *testing.T, numbers []byte, texts string, at, cut uint16, put []byte) {
		var g group
		written := recordsFrom(numbers, texts)
		for i := range written {
			g.add(&written[i])
		}
		// Text that is not UTF-8 is mended, and cache use that is not known is a miss.
		want := recordsFrom(numbers, string([]rune(texts)))
		for i := range want {
			want[i].Time = want[i].Time.UTC()
			if want[i].CacheSource == meter.Unknown {
				want[i].Tokens.Cached = 0
			}
			var whole meter.Record
			if err := json.Unmarshal(written[i].AppendJSON(nil), &whole); err != nil || !reflect.DeepEqual(whole, want[i]) {
				t.Fatalf("the whole form gives (%v)\n%+v, want\n%+v", err, whole, want[i])
			}
		}
		from := min(int(at), len(g.lines))
		damaged := slices.Concat(g.lines[:from], put, g.lines[min(from+int(cut), len(g.lines)):])
		lines := strings.Split(string(g.lines), "\n")
		for _, data := range [][]byte{g.lines, damaged} {
			var spared []meter.Record
			var spoiled int64
			for line := range strings.SplitSeq(string(data), "\n") {
				if i := slices.Index(lines, line); i < 0 {
					spoiled++
				} else if line != "" {
					spared = append(spared, want[i])
				}
			}
			for _, inMemory := range [][]*meter.Record{nil, g.decoded} {
				if got, corrupt := delivered(t, data, inMemory); !reflect.DeepEqual(got, spared) || corrupt != spoiled {
					t.Fatalf("with %d in memory, %q gives %d corrupt and\n%+v, want %d and\n%+v", len(inMemory), data, corrupt, got, spoiled, spared)
				}
			}
		}
	})
}
