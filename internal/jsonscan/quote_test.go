package jsonscan

import "testing"

// Records are stored in this spelling, so it must not change.
func TestAppendPrintable(t *testing.T) {
	for text, want := range map[string]string{
		"":                 `""`,
		`a "b" \ </c>`:     `"a \"b\" \\ </c>"`,
		"\n\t\x00\x1b":     `"\u000a\u0009\u0000\u001b"`,
		"\x7f\u009f\u00a0": `"\u007f\u009f` + "\u00a0\"",
		"\u2028\u2029":     `"\u2028\u2029"`,
		"é🙂, and not \xff": "\"é🙂, and not \uFFFD\"",
	} {
		if got := AppendPrintable(nil, text); string(got) != want {
			t.Errorf("%q is spelt %s, want %s", text, got, want)
		}
	}
}
