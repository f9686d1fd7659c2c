package sqldb

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// staleAfter is how long a connection can lie idle before it is pinged, since the server may have restarted.
const staleAfter = 100 * time.Millisecond

// postgresConnector makes connections on which nothing waits for ever, and no text is refused.
type postgresConnector struct {
	driver.Connector
	unprepared driver.Connector // prepares no statements, for use behind a pooler
	dialect    postgresDialect
	failFast   bool // refuse at once while the server is known to be unreachable
}

func newPostgresConnector(d postgresDialect, failFast bool) *postgresConnector {
	config := d.server.config.Copy()
	config.Tracer = deadlines(d.lockWait + statementTimeout)
	never := func(context.Context, stdlib.ShouldPingParams) bool { return false } // the driver's own ping has no deadline
	c := &postgresConnector{Connector: stdlib.GetConnector(*config, stdlib.OptionShouldPing(never)), dialect: d, failFast: failFast}
	if config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement { // unless the URL has chosen another
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	c.unprepared = stdlib.GetConnector(*config, stdlib.OptionShouldPing(never))
	return c
}

// refusal returns why no connection should be tried just now, or nil.
func (c *postgresConnector) refusal() error {
	if !c.failFast {
		return nil
	}
	return c.dialect.server.unreachable()
}

func (c *postgresConnector) Connect(ctx context.Context) (driver.Conn, error) {
	if err := c.refusal(); err != nil {
		return nil, err
	}
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &postgresConn{Conn: conn.(*stdlib.Conn), from: c, taken: time.Now()}, nil
}

// connect prepares no statements behind a pooler, where each transaction may run in another session.
func (c *postgresConnector) connect(ctx context.Context) (driver.Conn, error) {
	server := c.dialect.server
	if server.pooled.Load() {
		return c.unprepared.Connect(ctx)
	}
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	pooled, err := isPooled(ctx, conn.(*stdlib.Conn).Conn())
	if err == nil && !pooled {
		return conn, nil
	}
	conn.Close()
	if err != nil {
		return nil, err
	}
	server.pooled.Store(true)
	return c.unprepared.Connect(ctx)
}

// isPooled compares the process id in the connection's greeting with the session's real one.
// A pooler makes up the first, so that it can route cancellations.
func isPooled(ctx context.Context, conn *pgx.Conn) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, conn.Config().ConnectTimeout)
	defer cancel()
	var session uint32
	err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&session)
	return session != conn.PgConn().PID(), err
}

type postgresConn struct {
	*stdlib.Conn
	from  *postgresConnector
	taken time.Time // when it last left the pool
}

// ResetSession is called as a connection leaves the pool.
func (c *postgresConn) ResetSession(ctx context.Context) error {
	if c.from.refusal() != nil || time.Since(c.taken) > staleAfter && c.Ping(ctx) != nil {
		return driver.ErrBadConn
	}
	c.taken = time.Now()
	return c.Conn.ResetSession(ctx)
}

func (c *postgresConn) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.from.dialect.server.config.ConnectTimeout)
	defer cancel()
	if err := c.Conn.Conn().Ping(ctx); err != nil {
		return fmt.Errorf("ping: %w", err)
	}
	return nil
}

// IsValid keeps a broken connection out of the pool.
func (c *postgresConn) IsValid() bool { return !c.Conn.Conn().IsClosed() }

func (c *postgresConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := c.Conn.Conn().BeginTx(ctx, pgx.TxOptions{BeginQuery: c.from.dialect.begin(options.ReadOnly)})
	return postgresTx{ctx, tx}, err
}

// postgresTx keeps its context, since database/sql gives none to Commit and Rollback.
type postgresTx struct {
	ctx context.Context
	tx  pgx.Tx
}

func (t postgresTx) Commit() error   { return t.tx.Commit(t.ctx) }
func (t postgresTx) Rollback() error { return t.tx.Rollback(t.ctx) }

func (*postgresConn) CheckNamedValue(arg *driver.NamedValue) error {
	arg.Value = storableArg(arg.Value)
	return nil
}

func storableArg(arg any) any {
	if text, ok := arg.(string); ok {
		return Storable(text)
	}
	return arg
}

// Storable quotes text that PostgreSQL would refuse, so that one odd name can't
// stop a journal. Different texts stay different, and JSON is left as it is.
func Storable(text string) string {
	const mark = "\uFFFD"
	if utf8.ValidString(text) && strings.IndexByte(text, 0) < 0 && !strings.HasPrefix(text, mark) {
		return text
	}
	return mark + strconv.Quote(text)
}

// deadlines gives every statement a deadline, through the hooks that pgx has for tracing.
type deadlines time.Duration

type cancelKey struct{}

func (d deadlines) start(ctx context.Context) context.Context {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(d))
	return context.WithValue(ctx, cancelKey{}, cancel)
}

func (deadlines) end(ctx context.Context) { ctx.Value(cancelKey{}).(context.CancelFunc)() }

func (d deadlines) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return d.start(ctx)
}

func (d deadlines) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return d.start(ctx)
}

func (d deadlines) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryEndData) {
	d.end(ctx)
}
func (d deadlines) TraceBatchEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchEndData) {
	d.end(ctx)
}
func (deadlines) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
