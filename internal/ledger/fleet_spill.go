package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// hoursSpillName is the file of replica hours that the ledger had not taken when a gateway stopped.
const hoursSpillName = "hours.pending"

// leave writes what still waits to the data directory, for the next start.
func (u *unstoredHours) leave(dataDir string, marked bool) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.parts) == 0 {
		return nil
	}
	text, err := json.Marshal(u.parts)
	if marked {
		text = append(text, markEnding...)
	}
	if err == nil {
		err = replaceFile(filepath.Join(dataDir, hoursSpillName), text)
	}
	if err != nil {
		return fmt.Errorf("keep the replicas' last hours: %w", err)
	}
	return nil
}

func readPendingHours(dataDir string) (parts []ReplicaHour, err error) {
	text, err := os.ReadFile(filepath.Join(dataDir, hoursSpillName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(text, &parts)
	}
	return parts, err
}

// takeUp reads what the last run left. The file goes first, so that a crash can
// lose that time but never count it twice.
func (u *unstoredHours) takeUp(dataDir string) error {
	if hasBareMark(filepath.Join(dataDir, hoursSpillName)) {
		return nil // it stays, since a full disk could not take it again
	}
	parts, err := readPendingHours(dataDir)
	if removeErr := os.Remove(filepath.Join(dataDir, hoursSpillName)); !errors.Is(removeErr, fs.ErrNotExist) {
		err = errors.Join(err, removeErr)
	}
	if err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.addLocked(parts)
	return nil
}
