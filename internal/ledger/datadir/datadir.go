// Package datadir manages a gateway's data directory: the lock that gives it to one
// gateway, the names of what it holds, and the state files that let a gateway
// start while its ledger can't be read. All the names are a stored format.
package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// What a data directory holds, besides the SQLite database and other packages' state files.
const (
	JournalDir   = "journal"
	PendingAudit = "audit.pending"   // audit entries that the ledger has not taken
	PendingHours = "hours.pending"   // replica hours that the ledger has not taken
	SetAside     = "set-aside.jsonl" // records and outcomes that made the writer panic
	FactsFile    = "facts.json"      // keys, orders, drains and rules
	SpendingFile = "spending.json"   // what teams have spent

	lockFile = "gateway.lock"
	// postgresFile names the PostgreSQL that the last gateway used, if it used one.
	postgresFile = "ledger.elsewhere"
)

// lockWait outlasts the instant for which [InUse] holds the lock.
const lockWait = time.Second

// Dir is a data directory that this process has locked.
type Dir struct {
	path   string
	ledger string // the name of the ledger that the gateway uses
	lock   *flock.Flock

	foundMarker bool // the directory had the marker when it was locked
	keepsMarker bool // this run may write the marker
}

// Lock takes a data directory for a gateway that uses the named ledger, making it if need be.
// The operating system releases the lock when the process ends, however it ends.
func Lock(path, ledger string) (*Dir, error) {
	if err := Make(path); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	lock := flock.New(filepath.Join(path, lockFile), flock.SetPermissions(0o640))
	_, err := lock.TryLockContext(ctx, lockWait/50)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another gateway is using the data directory %s: stop it, or give this one its own with --data-dir", path)
	}
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
	d := &Dir{path: path, ledger: ledger, lock: lock}
	d.foundMarker = d.hasMarker()
	return d, nil
}

// Make makes a data directory, unless it exists.
func Make(path string) error {
	if err := os.MkdirAll(path, 0o750); err != nil {
		return fmt.Errorf("make the data directory: %w", err)
	}
	return nil
}

// Unlock releases the directory.
func (d *Dir) Unlock() error { return d.lock.Unlock() }

// Path returns the path of something in the directory.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// InUse reports whether a gateway is running in a data directory.
func InUse(path string) (bool, error) {
	lock := flock.New(filepath.Join(path, lockFile), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return !free, lock.Unlock()
}

// LastPostgreSQL returns the name of the PostgreSQL that a data directory was last used with, or "".
func LastPostgreSQL(path string) string {
	if path == "" {
		return ""
	}
	name, _ := os.ReadFile(filepath.Join(path, postgresFile)) // a file that can't be read names none
	return string(name)
}

// SetPostgreSQL records which PostgreSQL the directory is used with. The name is "" for SQLite.
func (d *Dir) SetPostgreSQL(name string) error {
	switch {
	case name == LastPostgreSQL(d.path):
		return nil
	case name == "":
		return os.Remove(d.Path(postgresFile))
	}
	return os.WriteFile(d.Path(postgresFile), []byte(name), 0o640)
}

// Append adds to the end of a file, making it if need be, and returns once that is on the disk.
func Append(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}

// replace gives a file new content in one step, and returns once that is on the disk.
func replace(path string, content []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // Windows and some file systems can't sync a directory
		dir.Close()
	}
	return nil
}
