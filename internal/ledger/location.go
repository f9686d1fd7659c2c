package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/meter"
)

// What a data directory holds.
const (
	databaseName = "ledger.db"
	journalName  = "journal"
	spillName    = "audit.pending"
	lockName     = "gateway.lock"
	// signpostName says which PostgreSQL the last gateway used, if it used one.
	signpostName = "ledger.elsewhere"
)

// Location is where a ledger is: in PostgreSQL if there is a URL, and otherwise in the data directory.
type Location struct {
	DataDir string // with a URL, only a gateway needs one
	URL     string
	Clock   clock.Clock // nil is the system's
}

// site is a Location whose URL has been understood.
type site struct {
	dataDir string
	server  *postgresServer // nil for SQLite
}

func (l Location) site() (s site, err error) {
	if s.dataDir = l.DataDir; l.URL != "" {
		if s.server, err = newPostgresServer(l.URL); err != nil {
			return s, fmt.Errorf("the ledger's URL %w", err)
		}
	}
	return s, nil
}

// openWriter waits for other writers for as long as patience.
func (s site) openWriter(patience time.Duration) (*database, error) {
	if s.server != nil {
		return s.server.open(max(patience, turnPatience), mostWriterConns, false), nil
	}
	return openSQLiteWriter(s.dataDir, patience)
}

func (s site) newReader() (*Reader, error) {
	if s.server != nil {
		return &Reader{s.server.open(readerPatience, mostReaderConns, true), s}, nil
	}
	db, err := openSQLite(s.dataDir, readerPatience, url.Values{"mode": {"rw"}, "_pragma": {"query_only(1)"}})
	if err != nil {
		return nil, s.failure(err)
	}
	return &Reader{db, s}, nil
}

func (s site) failure(err error) error {
	if s.server == nil {
		return fmt.Errorf("open the ledger %s: %w", filepath.Join(s.dataDir, databaseName), err)
	}
	if remedy := postgresRemedy(err); remedy != "" {
		err = fmt.Errorf("%w; %s", err, remedy)
	}
	return fmt.Errorf("open the ledger %s: %w", s.server, err)
}

// signpost returns the PostgreSQL that the data directory was last used with, or "".
func (s site) signpost() string {
	if s.dataDir == "" {
		return ""
	}
	address, _ := os.ReadFile(filepath.Join(s.dataDir, signpostName)) // one that can't be read says nothing
	return string(address)
}

func (s site) putSignpost() error {
	path := filepath.Join(s.dataDir, signpostName)
	switch before := s.signpost(); {
	case s.server == nil && before != "":
		return os.Remove(path)
	case s.server != nil && before != s.server.String():
		return os.WriteFile(path, []byte(s.server.String()), 0o640)
	}
	return nil
}

// ErrElsewhere is returned for a data directory that is named alone, but was last used with PostgreSQL.
var ErrElsewhere = errors.New("keeps its ledger in PostgreSQL")

// siteOffline refuses a data directory whose own ledger would be empty or out of date.
func (l Location) siteOffline() (site, error) {
	s, err := l.site()
	if elsewhere := s.signpost(); err == nil && s.server == nil && elsewhere != "" {
		err = fmt.Errorf("the gateway in %s %w, at %s: give --config FILE or --ledger URL", s.dataDir, ErrElsewhere, elsewhere)
	}
	return s, err
}

func (s site) hasSQLite() bool {
	_, err := os.Stat(filepath.Join(s.dataDir, databaseName))
	return !errors.Is(err, fs.ErrNotExist)
}

// Create makes an empty ledger, unless there is one.
func (l Location) Create() error {
	s, err := l.siteOffline()
	if err != nil || s.server == nil && s.hasSQLite() {
		return err
	}
	if s.server == nil {
		if err := os.MkdirAll(s.dataDir, 0o750); err != nil {
			return fmt.Errorf("make the data directory: %w", err)
		}
	}
	db, err := s.openWriter(editorPatience)
	if err == nil {
		err = errors.Join((&writer{db: db}).prepare(context.Background()), db.Close())
	}
	if err != nil {
		return s.failure(err)
	}
	return nil
}

// OpenReader opens the SQLite ledger in dataDir, as [Location.OpenReader] does.
func OpenReader(dataDir string) (*Reader, error) { return Location{DataDir: dataDir}.OpenReader() }

// OpenReader opens the ledger. If no gateway is running in the data directory,
// it first takes up what the last one left in the journal.
func (l Location) OpenReader() (*Reader, error) {
	s, err := l.siteOffline()
	if err != nil {
		return nil, err
	}
	if s.server == nil && !s.hasSQLite() {
		return nil, fmt.Errorf("there is no ledger in %s: name the data directory of a gateway that has run", s.dataDir)
	}
	if err := s.catchUp(context.Background()); err != nil {
		return nil, s.failure(err)
	}
	return s.newReader()
}

// catchUp does what a starting gateway would, but holds no lock and leaves the
// journal in place, so that one can start at any moment.
func (s site) catchUp(ctx context.Context) error {
	db, err := s.openWriter(takeUpPatience)
	if err != nil {
		return err
	}
	defer db.Close()
	leaveAlone := s.server != nil && s.signpost() != s.server.String() // any journal is another ledger's
	if !leaveAlone {
		if leaveAlone, err = gatewayRuns(s.dataDir); err != nil {
			return err
		}
	}
	if leaveAlone {
		return db.checkCurrent(ctx)
	}
	w := writer{db: db}
	if err := w.prepare(ctx); err != nil {
		return err
	}
	return meter.ReplayJournal(filepath.Join(s.dataDir, journalName), w.sink(ctx))
}

func (db *database) checkCurrent(ctx context.Context) error {
	if err := db.reach(ctx, db.DB); err != nil {
		return err
	}
	current, err := db.schemaIsCurrent(ctx)
	if err == nil && !current {
		return errors.New("no gateway of this version has started on it yet")
	}
	return err
}
