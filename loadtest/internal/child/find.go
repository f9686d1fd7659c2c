package child

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// FindSluice prefers the program beside this one, which was probably built with it.
func FindSluice(name string) (string, error) {
	if self, err := os.Executable(); err == nil && filepath.Base(name) == name {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("there is no program %s: run `go build -o . ./cmd/...` and then ./sluice-load, "+
			"or name it with --sluice", name)
	}
	return path, nil
}
