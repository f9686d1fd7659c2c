package upstream

import (
	"bufio"
	"io"
	"net/http/httputil"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
)

// unchunked returns a body, and what is left on the connection after it.
func unchunked(src io.Reader) (body, rest string, err error) {
	from := bufio.NewReader(src)
	data, err := io.ReadAll(&chunkedBody{from: from})
	left, _ := io.ReadAll(from)
	return string(data), string(left), err
}

func FuzzChunkedBody(f *testing.F) {
	for _, seed := range []string{
		"5\r\nhello\r\nA;a=b\r\n0123456789\r\n0\r\nTrailer: 1\r\n\r\nHTTP/1.1", "1 \na\n0\n\n", "2\r\nabc\r\n0\r\n\r\n", "+1\r\na\r\n", "3\r\nab", "0\r\n",
	} {
		f.Add(seed)
	}
	trailers := regexp.MustCompile(`^(?s:.*?\n)??\r?\n`)
	// Unlike net/http, the reader takes a bare LF, space before an extension, and any amount of framing.
	strictness := regexp.MustCompile(`bare LF|invalid CR|too large|too much|too long`)
	looseness := regexp.MustCompile(`[^\r]\n|[ \t];`)
	f.Fuzz(func(t *testing.T, stream string) {
		body, rest, err := unchunked(strings.NewReader(stream))
		if slowBody, slowRest, slowErr := unchunked(iotest.OneByteReader(strings.NewReader(stream))); slowBody != body || (slowErr == nil) != (err == nil) || err == nil && slowRest != rest {
			t.Fatalf("at once %q (%v), byte by byte %q (%v)", body, err, slowBody, slowErr)
		}
		from := bufio.NewReader(strings.NewReader(stream))
		want, wantErr := io.ReadAll(httputil.NewChunkedReader(from))
		if wantErr != nil {
			if !strings.HasPrefix(body, string(want)) && !strings.HasPrefix(string(want), body) ||
				err == nil && !strictness.MatchString(wantErr.Error()) && !looseness.MatchString(stream) {
				t.Fatalf("got %q (%v); net/http has %q (%v)", body, err, want, wantErr)
			}
			return
		}
		after, _ := io.ReadAll(from)
		end := trailers.Find(after)
		if len(stream) < from.Size() && (body != string(want) || (err == nil) != (end != nil) || err == nil && rest != string(after[len(end):])) {
			t.Fatalf("got %q and then %q (%v); net/http has %q and then %q", body, rest, err, want, after)
		}
	})
}
