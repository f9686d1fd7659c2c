package bench

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/sluice-gateway/sluice/loadtest/internal/child"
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

// findPrograms replaces the names of the programs with their paths.
func (o *Options) findPrograms() (err error) {
	if o.Nginx != "" {
		if o.Nginx, err = findNginx(o.Nginx); err != nil {
			return err
		}
	}
	if o.Sluice != "" {
		o.Sluice, err = child.FindSluice(o.Sluice)
	}
	return err
}
