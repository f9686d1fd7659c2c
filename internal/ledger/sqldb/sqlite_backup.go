package sqldb

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
)

// ErrNoBackup is returned for a backup of a ledger in PostgreSQL, which has its own tools for that.
var ErrNoBackup = errors.New("the ledger is in PostgreSQL: back it up with pg_dump, or with your provider's snapshots")

// Backup writes one consistent state of the ledger to a new file, without holding up a gateway.
// The file appears only once it is whole.
func (s Source) Backup(ctx context.Context, path string) error {
	if s.Shared() {
		return ErrNoBackup
	}
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s already exists; name a new file", path)
	}
	dir, err := os.MkdirTemp(filepath.Dir(path), ".sluice-backup-")
	if err != nil {
		return fmt.Errorf("write to %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	defer os.RemoveAll(dir)
	copied, err := filepath.Abs(filepath.Join(dir, SQLiteFile))
	if err == nil {
		err = execOn(ctx, s.dir, `VACUUM INTO $1`, copied)
	}
	if err == nil {
		// The copy does not inherit the mode that lets readers and a writer work at once.
		err = execOn(ctx, dir, `PRAGMA journal_mode = WAL`)
	}
	if err == nil {
		err = os.Chmod(copied, 0o600) // it has the secret behind cache salts
	}
	if err != nil {
		return fmt.Errorf("back up the ledger: %w", err)
	}
	return os.Rename(copied, path)
}

func execOn(ctx context.Context, dataDir, statement string, args ...any) error {
	db, err := openSQLite(dataDir, readerLockWait, url.Values{"mode": {"rw"}, "_pragma": {"synchronous(FULL)"}})
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement, args...)
	return errors.Join(err, db.Close())
}
