package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// findNginx also looks where Debian puts programs that are only on root's PATH.
func findNginx(name string) (string, error) {
	path, err := exec.LookPath(name)
	if errors.Is(err, exec.ErrNotFound) {
		path, err = exec.LookPath(filepath.Join("/usr/sbin", name))
	}
	if err != nil {
		return "", fmt.Errorf("there is no program %s: install it (apt-get install nginx), or name it with --nginx", name)
	}
	return path, nil
}

// findSluice prefers the program beside this one, which was probably built with it.
func findSluice(name string) (string, error) {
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

// findPrograms replaces the names of the programs with their paths.
func (o *Options) findPrograms() (err error) {
	if o.Nginx != "" {
		if o.Nginx, err = findNginx(o.Nginx); err != nil {
			return err
		}
	}
	if o.Sluice != "" {
		o.Sluice, err = findSluice(o.Sluice)
	}
	return err
}
