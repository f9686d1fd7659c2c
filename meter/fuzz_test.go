package meter

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sluice-gateway/sluice/internal/textfile"
)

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
