package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice-gateway/sluice/internal/ledger/history"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
)

// Recounted is what a [Recount] has changed.
type Recounted struct {
	Records  int64       // that were counted again
	Repriced int64       // those whose cost was rewritten
	Change   rollup.Sums // in the total
}

// Recount counts the calls that arrived in a span again, under a definition and
// with prices. Nil prices leave costs alone. The transaction must have the writers' turn,
// and old must be the history that it has loaded. Repeating a recount changes nothing.
func Recount(ctx context.Context, tx *sqldb.Tx, old *history.History, arrived sqldb.Span, d meter.Definition, prices meter.Prices) (Recounted, error) {
	var done Recounted
	var repriced []meter.Record
	next, sums := old.With(arrived, d), rollup.Tally{}
	tasks := newTaskTally(tx, next, sums)
	err := eachCall(ctx, tx, func(r *meter.Record, o *meter.Outcome) {
		done.Records++
		before := callSums(old, r, o)
		if prices.Reprice(r) {
			repriced = append(repriced, *r)
		}
		after := callSums(next, r, o)
		tasks.replace(r, before, after)
		if r.Task != "" {
			tasks.amend(r, effort{Cost: after.Cost - before.Cost, Unpriced: after.Unpriced - before.Unpriced}, nil)
		}
	}, callsBetween, arrived.From, arrived.To)
	if err != nil {
		return done, err
	}
	if err := rewriteRecords(ctx, tx, repriced); err != nil {
		return done, err
	}
	if err := tasks.write(ctx); err != nil {
		return done, err
	}
	if len(repriced) > 0 {
		next.Repricings++
	}
	done.Repriced, done.Change = int64(len(repriced)), sums.Total()
	if err := sums.Write(ctx, tx); err != nil {
		return done, err
	}
	return done, next.Save(ctx, tx)
}

// rewriteRecords stores records in place of those with their ids. It keeps the fields that only a later release knows.
func rewriteRecords(ctx context.Context, tx *sqldb.Tx, records []meter.Record) error {
	var keys, rows [][]any
	for i := range records {
		keys = append(keys, []any{records[i].ID, sqldb.Nanos(records[i].Time)})
	}
	err := tx.QueryEach(ctx, `SELECT json FROM records WHERE id = $1 AND time = $2`, keys, func(i int, found sqldb.Rows) error {
		for found.Next() {
			var stored []byte
			if err := found.Scan(&stored); err != nil {
				return err
			}
			text, err := WithUnknownFields(records[i].AppendStored(nil), stored)
			if err != nil {
				return err
			}
			rows = append(rows, append([]any{string(text)}, keys[i]...))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return tx.ExecEach(ctx, `UPDATE records SET json = $1 WHERE id = $2 AND time = $3`, rows)
}

// WithUnknownFields adds to a record's new JSON the members of its stored JSON that decoding passes over.
func WithUnknownFields(text, stored []byte) ([]byte, error) {
	var decoded meter.Record
	if err := decoded.UnmarshalJSON(stored); err != nil {
		return nil, err
	}
	if string(decoded.AppendStored(nil)) == string(stored) {
		return text, nil
	}
	var members, known map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(stored, &members), json.Unmarshal(decoded.AppendJSON(nil), &known), json.Unmarshal(text, &known)); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if known[name] == nil {
			quoted, _ := json.Marshal(name) // a string always encodes
			text = fmt.Appendf(text[:len(text)-1], ",%s:%s}", quoted, members[name])
		}
	}
	return text, nil
}
