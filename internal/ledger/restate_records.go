package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice-gateway/sluice/meter"
)

// rewriteRecords stores records in place of those with their ids. It keeps the fields that only a later release knows.
func rewriteRecords(ctx context.Context, tx *txn, records []meter.Record) error {
	var keys, rows [][]any
	for i := range records {
		keys = append(keys, []any{records[i].ID, nanos(records[i].Time)})
	}
	err := tx.queryEach(ctx, `SELECT json FROM records WHERE id = $1 AND time = $2`, keys, func(i int, found cursor) error {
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
	return tx.execEach(ctx, `UPDATE records SET json = $1 WHERE id = $2 AND time = $3`, rows)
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
