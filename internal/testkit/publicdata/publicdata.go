// Package publicdata finds the public files that some tests read, such as
// OpenAI's description of its API. They belong to others, and so are not in
// the repository. CONTRIBUTING.md says where to get each one.
package publicdata

import (
	"os"
	"path/filepath"
	"testing"
)

const variable = "SLUICE_TEST_DATA"

// Open opens a file in the folder that SLUICE_TEST_DATA names, until the test
// ends. Without the variable it skips the test. With it, a missing file is a
// failure, so that a check can't stop running unnoticed.
func Open(t *testing.T, name string) *os.File {
	t.Helper()
	folder := os.Getenv(variable)
	if folder == "" {
		t.Skipf("set %s to a folder that has %s", variable, name)
	}
	file, err := os.Open(filepath.Join(folder, filepath.FromSlash(name)))
	if err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}
