package sharedquota

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// LedgerID returns the name of the ledger in a data directory, and gives it one
// if it has none. If that can't be kept, it returns it with the error.
func LedgerID(dataDir string) (string, error) {
	path := filepath.Join(dataDir, "ledger.id")
	text, _ := os.ReadFile(path) // writing will show what is wrong
	if words := strings.Fields(string(text)); len(words) == 1 {
		return words[0], nil
	}
	id := rand.Text()[:12]
	if err := os.WriteFile(path, []byte(id+"\n"), 0o600); err != nil {
		return id, fmt.Errorf("name the ledger: %w", err)
	}
	return id, nil
}
