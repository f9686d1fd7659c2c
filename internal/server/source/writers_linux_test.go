package source

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAWriterIsSeenWithoutALease(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	var w writers
	for _, how := range []string{"in place", "anew"} {
		if w.changedAndNotClosed(path) {
			t.Fatalf("before it is written %s, a closed file is taken to be open", how)
		}
		if how == "anew" {
			os.Remove(path)
		}
		file, err := os.Create(path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := file.WriteString("new"); err != nil {
			t.Fatal(err)
		}
		for range 2 { // the second time there is no new event
			if !w.changedAndNotClosed(path) {
				t.Errorf("a file that is being written %s is taken to be closed", how)
			}
		}
		file.Close()
	}
	if w.changedAndNotClosed(path) {
		t.Error("a closed file is taken to be open")
	}
}
