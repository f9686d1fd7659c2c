//go:build unix

package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// lastRelease is the commit that a rolling upgrade starts from.
const lastRelease = "0857d03"

// goBuild builds sluice with this test binary's setting of -race, so that the libraries are in Go's cache.
func goBuild(t *testing.T, dir, output string, flags ...string) {
	t.Helper()
	cmd := exec.Command("go", append(append([]string{"build", "-buildvcs=false", raceFlag(), "-o", output}, flags...), "./cmd/sluice")...)
	cmd.Dir = dir
	if log, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, log)
	}
}

// buildLastRelease builds it from git's history. A commit never changes, so the program is kept for later runs.
func buildLastRelease(t *testing.T) string {
	t.Helper()
	archive, err := exec.Command("git", "-C", "..", "archive", lastRelease).Output()
	if err != nil {
		t.Skipf("git's history lacks the last release, %s: %v", lastRelease, err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = t.TempDir()
	}
	program := filepath.Join(cache, "sluice", "sluice-"+lastRelease)
	if _, err := os.Stat(program); err == nil {
		return program
	}
	unpack := exec.Command("tar", "-x")
	unpack.Dir, unpack.Stdin = t.TempDir(), bytes.NewReader(archive)
	if log, err := unpack.CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, log)
	}
	unfinished := program + "." + filepath.Base(filepath.Dir(unpack.Dir))
	goBuild(t, unpack.Dir, unfinished)
	if err := os.Rename(unfinished, program); err != nil {
		t.Fatal(err)
	}
	return program
}

// nextReleaseEdits are all that a release has to do to add the dimension "writer",
// which is the gateway that wrote a record, and the sum "streams".
var nextReleaseEdits = map[string][][2]string{
	"meter/dimension.go": {
		{`(?s)(var dimensions = .*?)\n\}`, "$1\n" + `{name: "writer", text: func(r *Record) *string { return &r.Gateway }},}`},
	},
	"internal/ledger/rollup/sums.go": {
		{`type Sums struct \{`, "$0\nStreams int64"},
		{`type vector \[`, "${0}1 + "},
		{`(?s)(return \[\.\.\.\]\*int64\{.*?)\n\t\}`, "$1\n&s.Streams,\n}"},
		{`Sums\{Requests: 1`, "$0, Streams: one(r.Stream)"},
	},
	"internal/finops/report/usage.go": {
		{`var usageMeasures = \[\]measure\{`, `$0 {"streams", func(s rollup.Sums) cell { return count(s.Streams) }},`},
	},
}

// buildNextRelease builds this checkout with nextReleaseEdits laid over it.
func buildNextRelease(t *testing.T) string {
	t.Helper()
	dir, replaced := t.TempDir(), map[string]string{}
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for file, edits := range nextReleaseEdits {
		source, err := os.ReadFile(filepath.Join("..", file))
		if err != nil {
			t.Fatal(err)
		}
		for _, edit := range edits {
			place := regexp.MustCompile(edit[0])
			if n := len(place.FindAll(source, -1)); n != 1 {
				t.Fatalf("%s has %s in %d places, want 1", file, place, n)
			}
			source = place.ReplaceAll(source, []byte(edit[1]))
		}
		replaced[file] = write(filepath.Base(file), source)
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replaced})
	if err != nil {
		t.Fatal(err)
	}
	program := filepath.Join(dir, "sluice")
	goBuild(t, "..", program, "-overlay", write("overlay.json", overlay))
	return program
}
