package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
)

// Claim is one gateway's bid to send an alert that other gateways may have noticed too.
type Claim struct {
	Key    string
	State  string // a claim with another state is a new event, and can be won again
	Holder string // the winner, who may repeat the claim
	Lasts  time.Duration
}

// Claim reports whether c wins, which it does unless another holder's equal claim still lasts.
// It needs a shared ledger, and goes by the database's clock, which all the gateways have in common.
func (s *Store) Claim(ctx context.Context, c Claim) (won bool, err error) {
	if !s.Shared() {
		return false, errors.New("the ledger is not shared")
	}
	if err := s.reader.source.Unreachable(); err != nil {
		return false, err
	}
	db := s.in.writer.DB
	_, err = db.ExecContext(ctx, `DELETE FROM claims WHERE key IN (SELECT key FROM claims WHERE until < now() FOR UPDATE SKIP LOCKED)`)
	if err != nil {
		return false, err
	}
	taken, err := sqldb.Column[bool](ctx, db, `INSERT INTO claims (key, state, holder, until) VALUES ($1, $2, $3, now() + make_interval(secs => $4))
		ON CONFLICT (key) DO UPDATE SET state = excluded.state, holder = excluded.holder, until = excluded.until
		WHERE claims.state <> excluded.state OR claims.holder = excluded.holder RETURNING TRUE`, c.Key, c.State, c.Holder, c.Lasts.Seconds())
	return len(taken) > 0, err
}
