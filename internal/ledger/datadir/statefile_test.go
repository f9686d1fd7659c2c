package datadir

import (
	"errors"
	"os"
	"testing"
)

func TestAStateFileIsTrustedOnlyWhileTheMarkerIsUnbroken(t *testing.T) {
	path, facts := t.TempDir(), StateFile[string]{FactsFile}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	start := func(ledger string, want Trust) {
		t.Helper()
		d, err := Lock(path, ledger)
		check(err)
		defer func() { check(d.Unlock()) }()
		if value, trust, err := facts.Load(d); err != nil || value == nil || *value != "saved" || trust != want {
			t.Errorf("got %v with the trust %d (%v), want the trust %d", value, trust, err, want)
		}
		check(d.Mark())
	}
	d, err := Lock(path, "ours")
	check(err)
	check(errors.Join(d.Mark(), facts.Save(d, "saved"), d.Unlock()))
	start("ours", Current)
	start("another", Foreign)

	check(os.Remove(d.Path(PendingHours))) // as the first release does when it starts
	start("ours", Outdated)
	start("ours", Outdated) // the new marker does not vouch for the old file
}
