package wire

import (
	"flag"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	// Every run tries the same cases, unless -rapid.seed says otherwise.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// reporter is what testing and rapid have in common.
type reporter interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

func equal[T comparable](t reporter, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func scanned(t reporter, api *Dialect, body string) *Request {
	t.Helper()
	r := new(Request)
	if err := r.Scan(api, []byte(body)); err != nil {
		t.Fatalf("scan %s: %s", body, err.Message)
	}
	return r
}

var allDialects = append(Dialects[:], CountTokens)
