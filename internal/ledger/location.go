package ledger

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

// replayLockWait is how long a command waits for the ledger, to store what a gateway left in its journal.
const replayLockWait = 10 * time.Second

// Location is where a ledger is: in PostgreSQL if there is a URL, and otherwise in the data directory.
type Location struct {
	DataDir string // with a URL, only a gateway needs one
	URL     string
	// Clock dates retention, checkpoints of spending and edits. Nil is the system's clock.
	Clock clock.Clock
}

func (l Location) clock() clock.Clock {
	if l.Clock == nil {
		return clock.System
	}
	return l.Clock
}

func (l Location) source() (sqldb.Source, error) {
	if l.URL != "" {
		return sqldb.PostgreSQL(l.URL)
	}
	return sqldb.SQLite(l.DataDir), nil
}

// ErrElsewhere is returned for a data directory that is named without a URL, but was last used with PostgreSQL.
var ErrElsewhere = errors.New("keeps its ledger in PostgreSQL")

// sourceForCommand refuses a data directory whose own ledger would be empty or out of date.
func (l Location) sourceForCommand() (sqldb.Source, error) {
	if elsewhere := datadir.LastPostgreSQL(l.DataDir); l.URL == "" && elsewhere != "" {
		return sqldb.Source{}, fmt.Errorf("the gateway in %s %w, at %s: give --config FILE or --ledger URL", l.DataDir, ErrElsewhere, elsewhere)
	}
	return l.source()
}

// Create makes an empty ledger, unless there is one.
func (l Location) Create() error {
	source, err := l.sourceForCommand()
	if err != nil {
		return err
	}
	if !source.Shared() {
		if !source.Missing() {
			return nil
		}
		if err := datadir.Make(l.DataDir); err != nil {
			return err
		}
	}
	db, err := source.OpenWriter(editorLockWait)
	if err == nil {
		w := Writer{DB: db}
		err = errors.Join(w.prepare(context.Background()), db.Close())
	}
	if err != nil {
		return source.OpenError(err)
	}
	return nil
}

// OpenReader opens the SQLite ledger in dataDir, as [Location.OpenReader] does.
func OpenReader(dataDir string) (*Reader, error) { return Location{DataDir: dataDir}.OpenReader() }

// OpenReader opens the ledger. If no gateway is running in the data directory,
// it first stores what the last one left in the journal.
func (l Location) OpenReader() (*Reader, error) {
	source, err := l.sourceForCommand()
	if err != nil {
		return nil, err
	}
	if source.Missing() {
		return nil, fmt.Errorf("there is no ledger in %s: name the data directory of a gateway that has run", l.DataDir)
	}
	if err := l.replayJournal(context.Background(), source); err != nil {
		return nil, source.OpenError(err)
	}
	return l.newReader(source)
}

func (l Location) newReader(source sqldb.Source) (*Reader, error) {
	db, err := source.OpenReader()
	if err != nil {
		return nil, source.OpenError(err)
	}
	return &Reader{db, source, l}, nil
}

// replayJournal does what a starting gateway would. It takes no lock and leaves
// the journal in place, so that a gateway can start at any moment.
func (l Location) replayJournal(ctx context.Context, source sqldb.Source) error {
	db, err := source.OpenWriter(replayLockWait)
	if err != nil {
		return err
	}
	defer db.Close()
	if source.Shared() && datadir.LastPostgreSQL(l.DataDir) != source.Name() {
		return db.CheckSchema(ctx) // any journal there belongs to another ledger
	}
	running, err := datadir.InUse(l.DataDir)
	if err != nil {
		return err
	}
	if running {
		return db.CheckSchema(ctx)
	}
	w := Writer{DB: db}
	if err := w.prepare(ctx); err != nil {
		return err
	}
	return journal.Replay(filepath.Join(l.DataDir, datadir.JournalDir), func(batch journal.Batch, outcomes []meter.Outcome) error {
		_, err := w.Store(ctx, batch, outcomes...)
		return err
	})
}
