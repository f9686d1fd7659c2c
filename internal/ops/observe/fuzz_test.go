package observe

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// FuzzTraceparent holds the parser to the grammar of W3C Trace Context.
func FuzzTraceparent(f *testing.F) {
	const ids = "-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-"
	for _, seed := range []string{"00" + ids + "01", "00" + ids + "01-x", "fe" + ids + "ff-x", "ff" + ids + "01", "00" + ids + "0A", "00" + ids[:34] + "0000000000000000-01"} {
		f.Add([]byte(seed))
	}
	grammar := regexp.MustCompile(`^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-(?s:.*))?$`)
	f.Fuzz(func(t *testing.T, header []byte) {
		want := string(traceparent{}.appendTo(nil))
		if m := grammar.FindStringSubmatch(string(header)); m != nil && m[1] != "ff" && (m[1] != "00" || m[5] == "") &&
			strings.Trim(m[2], "0") != "" && strings.Trim(m[3], "0") != "" {
			flags, _ := strconv.ParseUint(m[4], 16, 8)
			want = fmt.Sprintf("00-%s-%s-%02x", m[2], m[3], flags&3)
		}
		if got := string(parseTraceparent(header).appendTo(nil)); got != want {
			t.Errorf("%q is passed on as %s, want %s", header, got, want)
		}
	})
}
