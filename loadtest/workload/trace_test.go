package workload

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice-gateway/sluice/loadtest/internal/prompt"
)

const (
	mooncake = `{"timestamp": 0, "input_length": 1100, "output_length": 5, "hash_ids": [0, 1, 2]}
{"timestamp": 0, "input_length": 1200, "output_length": 6, "hash_ids": [0, 1, 3]}
{"timestamp": 3000, "input_length": 40, "output_length": 0, "hash_ids": [4]}
`
	azure = `TIMESTAMP,ContextTokens,GeneratedTokens
2023-11-16 18:17:03.5000000,1100,5
2023-11-16 18:17:04.0000000,1200,6
2023-11-16 18:17:06.5000000,40,0
`
)

func saved(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, content string, limit int) *Trace {
	t.Helper()
	trace, err := ReadTrace(saved(t, content), limit)
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

func zipped(content string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(content))
	w.Close()
	return b.String()
}

func tokens(c Conversation) []prompt.Token { return prompt.Tokenize(c.Prompt(nil).Messages[0].Content) }

func TestTracesAreReadHoweverTheyWereSaved(t *testing.T) {
	for _, plain := range []string{mooncake, azure} {
		windows := "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n\r\n")
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
		for _, content := range []string{plain, "\n" + strings.TrimSpace(plain), windows, zipped(windows), utf16} {
			w := read(t, content, 0).Workload(1)
			if len(w) != 3 || w[2].Start != 3*time.Second || len(tokens(w[1])) != 1200 || w[1].Turns[0].OutputTokens != 6 || w[2].Turns[0].OutputTokens != 1 {
				t.Errorf("%q gave %+v", content, w)
			}
		}
		if w := read(t, plain+"junk", 2).Workload(1); len(w) != 2 {
			t.Errorf("a limit of 2 gave %d rows", len(w))
		}
	}
	if w := read(t, "generatedtokens;Note;\"Timestamp\";ContextTokens\n7;x;2024-05-10T00:00:00.01+00:00; 9", 0).Workload(1); len(tokens(w[0])) != 9 {
		t.Errorf("from a spreadsheet: %+v", w)
	}
}

func TestABadRowNamesItsFileLineAndCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                                 ": the trace has no rows",
		"\nname,age\n":                     ":2: not a trace",
		mooncake + "\n{":                   ":5: not JSON",
		mooncake + "[]":                    ":4: a row must be a JSON object",
		`{"timestamp": 1}`:                 ":1: input_length is missing",
		`{"input_length": "9"}`:            ":1: input_length cannot be a JSON string",
		azure + "noon,1,1":                 `:5: TIMESTAMP is "noon"`,
		azure + "2023-11-16 18:17:07,1":    ":5: GeneratedTokens is missing",
		azure + "2023-11-16 18:17:07,-1,1": ":5: ContextTokens is -1",
		`{"timestamp": 1e30, "input_length": 1, "output_length": 1}`: ":1: timestamp is 1e+30",
		zipped(mooncake)[:60]: "",
	} {
		path := saved(t, content)
		if _, err := ReadTrace(path, 0); err == nil || !strings.HasPrefix(err.Error(), path+want) {
			t.Errorf("%q: error %v, want %q", content, err, want)
		}
	}
}

func TestEqualIDsGiveEqualPrefixes(t *testing.T) {
	trace := read(t, mooncake, 0)
	w := trace.Workload(1)
	a, b, otherSeed := tokens(w[0]), tokens(w[1]), tokens(trace.Workload(2)[0])
	if !slices.Equal(a[:1024], b[:1024]) || slices.Equal(a[:1040], b[:1040]) || slices.Equal(a[:16], otherSeed[:16]) {
		t.Error("two rows should share exactly two blocks, and two seeds none")
	}
	if w[0].Start >= w[1].Start || w[1].Start >= 3*time.Second {
		t.Errorf("a tick's rows start at %v and %v", w[0].Start, w[1].Start)
	}
}
