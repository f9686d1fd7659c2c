package meter

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"iter"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sluice-gateway/sluice/internal/textfile"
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
func recordsFrom(numbers []byte, texts string) []Record {
	f, records := filler{numbers: numbers, texts: strings.Split(texts, " ")}, make([]Record, 3)
	for i := range records {
		f.fill(reflect.ValueOf(&records[i]).Elem())
		records[i].ID += strconv.Itoa(i)
	}
	return records
}

func delivered(t *testing.T, data []byte, decoded []*Record) (records []Record, corrupt int64) {
	_, corrupt, err := deliver(data, decoded, func(batch iter.Seq2[*Record, []byte], _ []Outcome) error {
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
			if want[i].Time = want[i].Time.UTC(); want[i].CacheSource == Unknown {
				want[i].Tokens.Cached = 0
			}
			var whole Record
			if err := json.Unmarshal(written[i].AppendJSON(nil), &whole); err != nil || !reflect.DeepEqual(whole, want[i]) {
				t.Fatalf("the whole form gives (%v)\n%+v, want\n%+v", err, whole, want[i])
			}
		}
		from := min(int(at), len(g.lines))
		damaged := slices.Concat(g.lines[:from], put, g.lines[min(from+int(cut), len(g.lines)):])
		lines := strings.Split(string(g.lines), "\n")
		for _, data := range [][]byte{g.lines, damaged} {
			var spared []Record
			var spoiled int64
			for line := range strings.SplitSeq(string(data), "\n") {
				if i := slices.Index(lines, line); i < 0 {
					spoiled++
				} else if line != "" {
					spared = append(spared, want[i])
				}
			}
			for _, inMemory := range [][]*Record{nil, g.decoded} {
				if got, corrupt := delivered(t, data, inMemory); !reflect.DeepEqual(got, spared) || corrupt != spoiled {
					t.Fatalf("with %d in memory, %q gives %d corrupt and\n%+v, want %d and\n%+v", len(inMemory), data, corrupt, got, spoiled, spared)
				}
			}
		}
	})
}

// FuzzRecordJSON reads records that another program may have written.
func FuzzRecordJSON(f *testing.F) {
	f.Add(fullRecord(f).AppendStored(nil))
	f.Add([]byte(`{"time":"9999-12-31T23:00:00-05:00"}`))
	f.Add([]byte(`{"id":"\ud800\u00e9","time":"2026-03-01T09:30:00+05:30","prompt_tokens":1.5e1,"price":null,"tags":{"a":null},"x":[{}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var r, again Record
		if r.UnmarshalJSON(text) != nil {
			return
		}
		var members map[string]json.RawMessage
		if err := json.Unmarshal(text, &members); err != nil {
			t.Fatalf("took %q: %v", text, err)
		}
		for key, got := range map[string]string{"id": r.ID, "team": r.Team, "model": r.Model} {
			var want string
			if _ = json.Unmarshal(members[key], &want); got != want && utf8.Valid(text) { // an absent one stays empty
				t.Errorf("%s is %q, want %q", key, got, want)
			}
		}
		stored := r.AppendStored(nil)
		if err := again.UnmarshalJSON(stored); err != nil || !bytes.Equal(again.AppendJSON(nil), r.AppendJSON(nil)) {
			t.Errorf("%s is stored as %s, which reads as %s (%v)", text, stored, again.AppendJSON(nil), err)
		}
	})
}

func FuzzParseLiteLLM(f *testing.F) {
	f.Add(`{"a":{"mode":"chat","input_cost_per_token":1.0000000000000002e-07,"output_cost_per_token":"2e-6","input_cost_per_token_above_200k_tokens":3e-7},"b":7}`)
	f.Add("{\"sample_spec\":{},\n\"a\":{\"input_cost_per_token\":0},\"a\":{\"input_cost_per_token\":-1,\"cache_read_input_token_cost\":null}}")
	f.Fuzz(func(t *testing.T, text string) {
		list, err := ParseLiteLLM([]byte(text))
		var entries map[string]json.RawMessage
		isList := json.Unmarshal(textfile.Decode([]byte(text)), &entries) == nil && entries != nil
		if isList != (err == nil) || err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Fatalf("a list: %v, but the error is %v", isList, err)
		}
		for name, entry := range entries {
			price, err := list.Lookup(name)
			if err != nil {
				continue
			}
			var fields map[string]json.RawMessage
			if err := json.Unmarshal(entry, &fields); err != nil {
				t.Fatalf("%s has a price: %v", entry, err)
			}
			listed, ok := new(big.Rat).SetString(strings.Trim(string(fields["input_cost_per_token"]), `" `))
			if ok && listed.Mul(listed, big.NewRat(1e15, 1)).FloatString(0) != strconv.FormatInt(int64(price.Rates.Input), 10) && listed.Sign() >= 0 {
				t.Errorf("%s has the rates %+v", entry, price.Rates)
			}
		}
		if err == nil && strings.HasPrefix(text, "{") && utf8.ValidString(text) && !strings.Contains(text, "\x00") {
			wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\uFEFF"+text)))
			if other, err := ParseLiteLLM(wide); err != nil || !maps.EqualFunc(other.prices, list.prices, func(a, b *Price) bool { return reflect.DeepEqual(a, b) }) {
				t.Errorf("in UTF-16 it gives %+v (%v), want %+v", other, err, list)
			}
		}
	})
}
