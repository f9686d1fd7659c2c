package sqldb

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

const (
	// reachTimeout is how long a server that works may take to connect or to answer a ping.
	reachTimeout = 2 * time.Second
	// statementTimeout is how long a statement may run, on top of any wait for a lock.
	statementTimeout = 30 * time.Second
	// turnWait is how long a gateway queues behind other writers.
	turnWait = 5 * time.Second

	// A writer needs one connection for its turn, and one each to migrate, to probe and to claim with.
	maxWriterConns = 4
	maxReaderConns = 8
)

// postgresServer is the address of a shared ledger, and what is known of its state.
type postgresServer struct {
	config *pgx.ConnConfig
	down   atomic.Pointer[error] // why the last probe failed; nil if it succeeded
	pooled atomic.Bool           // connections go through a pooler, such as PgBouncer
}

var errBadURL = errors.New("is not a PostgreSQL URL; write it like postgres://user:password@db:5432/sluice, with any @ / ? # or % in the password percent-encoded")

// newPostgresServer parses a URL. Its errors complete a sentence that begins "the URL", and show none of its secrets.
func newPostgresServer(address string) (*postgresServer, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" {
		return nil, errBadURL
	}
	// A stray @ means that part of a password has been taken for a name, which errors would show.
	if firstKey, _, _ := strings.Cut(u.RawQuery, "="); strings.Contains(u.Path+u.Fragment+firstKey, "@") {
		return nil, errBadURL
	}
	config, err := pgx.ParseConfig(address)
	if unparsed, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		unparsed.ConnString = ""
		return nil, fmt.Errorf("has a setting that can't be used: %s", strings.TrimPrefix(unparsed.Error(), "cannot parse ``: "))
	} else if err != nil {
		return nil, errBadURL
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = reachTimeout
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "sluice"
	}
	return &postgresServer{config: config}, nil
}

// String names the database without its user or password.
func (s *postgresServer) String() string {
	return "postgres://" + net.JoinHostPort(s.config.Host, strconv.Itoa(int(s.config.Port))) + "/" + s.config.Database
}

// open returns a pool, which connects when it is first used. With failFast, it refuses at once while probes fail.
func (s *postgresServer) open(lockWait time.Duration, conns int, failFast bool) *DB {
	d := postgresDialect{s, lockWait}
	db := sql.OpenDB(newPostgresConnector(d, failFast))
	db.SetMaxOpenConns(conns)
	db.SetMaxIdleConns(conns)
	db.SetConnMaxIdleTime(time.Minute)
	return &DB{db, d}
}

// probe records whether the server answers, so that nobody else need wait to find out.
func (s *postgresServer) probe(ctx context.Context, db *sql.DB) error {
	conn, err := db.Conn(ctx)
	if err == nil {
		defer conn.Close()
		err = conn.PingContext(ctx)
	}
	if err == nil {
		s.down.Store(nil)
		return nil
	}
	if ctx.Err() != nil {
		return err
	}
	err = unreachableError{err}
	s.down.Store(&err)
	return err
}

// watch returns a context that ends if the server stops answering, which a long
// statement could not tell by itself. Calling done ends the context and waits for the probing to stop.
func (s *postgresServer) watch(ctx context.Context, db *sql.DB) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	var relay supervise.Relay
	watching.Go(func() {
		defer relay.Catch()
		for clock.Sleep(ctx, reachTimeout) {
			if s.probe(ctx, db) != nil {
				cancel()
			}
		}
	})
	return ctx, func() {
		cancel()
		watching.Wait()
		relay.Raise()
	}
}

func (s *postgresServer) unreachable() error {
	if err := s.down.Load(); err != nil {
		return *err
	}
	return nil
}

// unreachableError puts on one line what pgx spreads over several.
type unreachableError struct{ cause error }

func (e unreachableError) Unwrap() error { return e.cause }
func (e unreachableError) Error() string {
	attempts := slices.Compact(strings.Split(e.cause.Error(), "\n")) // with TLS and without, which often fail alike
	return "no connection to PostgreSQL: " + strings.Join(strings.Fields(strings.Join(attempts, " ")), " ")
}

const makeOwner = "make the user the owner of the database, or of a schema on its search_path"

// postgresRemedy says what an operator should do about an error. It returns "" if waiting may mend it.
func postgresRemedy(err error) string {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || err != nil && strings.Contains(err.Error(), "x509: ") {
		return "give its authority's certificate as sslrootcert in the URL, and a host that the server's certificate names"
	}
	switch postgresCode(err) {
	case "28P01", "28000":
		return "check the user, the password and the server's pg_hba.conf"
	case "08P01": // PgBouncer has one code for all its errors
		if strings.Contains(err.Error(), "authentication failed") || strings.Contains(err.Error(), "no such database") {
			return "check the user, the password and the database against the pooler's settings"
		}
	case "3D000":
		return "create the database first"
	case "42501", "3F000":
		return makeOwner
	case "42704":
		return "check the settings in the URL"
	}
	return ""
}

// IsPostgresBusy is [IsBusy] for PostgreSQL alone.
func IsPostgresBusy(err error) bool { return postgresCode(err) == "55P03" }

func postgresCode(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}
