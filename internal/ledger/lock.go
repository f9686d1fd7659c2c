package ledger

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

// lockPatience outlasts the instant for which gatewayRuns holds the lock.
const lockPatience = time.Second

// lockDataDir claims a data directory for one gateway. The operating system
// lets go when the process ends, however it ends.
func lockDataDir(dataDir string) (*flock.Flock, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	lock := flock.New(filepath.Join(dataDir, lockName), flock.SetPermissions(0o640))
	_, err := lock.TryLockContext(ctx, lockPatience/50)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another gateway is using the data directory %s: stop it, or give this one its own with --data-dir", dataDir)
	}
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
	return lock, nil
}

func gatewayRuns(dataDir string) (bool, error) {
	lock := flock.New(filepath.Join(dataDir, lockName), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return !free, lock.Unlock()
}
