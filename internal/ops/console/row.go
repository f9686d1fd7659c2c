package console

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// row is a row of a report, by column. Which columns it has depends on how the report was grouped.
type row map[string]value

// value is a cell's text, exactly as the API wrote it. The empty value is null.
type value string

// UnmarshalJSON also flattens a record's lists and tags.
func (v *value) UnmarshalJSON(text []byte) (err error) {
	var parts []string
	switch text[0] {
	case 'n':
	case '"':
		return json.Unmarshal(text, (*string)(v))
	case '[':
		err = json.Unmarshal(text, &parts)
	case '{':
		var members map[string]value
		err = json.Unmarshal(text, &members)
		for _, name := range slices.Sorted(maps.Keys(members)) {
			parts = append(parts, name+"="+string(members[name]))
		}
	default:
		parts = []string{string(text)}
	}
	*v = value(strings.Join(parts, ", "))
	return err
}

// number returns the value as a number, and 0 for null.
func (v value) number() float64 {
	n, _ := strconv.ParseFloat(string(v), 64)
	return n
}

func numeric[N int | int64 | float64](n N) value {
	return value(strconv.FormatFloat(float64(n), 'f', -1, 64))
}

// share returns part ÷ whole, or null if whole is zero.
func share(part, whole float64) value {
	if whole == 0 {
		return ""
	}
	return value(strconv.FormatFloat(part/whole, 'f', 6, 64))
}

func (r row) text(name string) string { return string(r[name]) }

// shown returns a column's value as people read it.
func (r row) shown(name string) string { return termOf(name).unit.format(r[name]) }
