package ledger

import (
	"context"
	"database/sql"
	"maps"
	"slices"
)

// slotTable keeps sums by slots of time, all those of a slot packed in a row.
//
// A batch of records only adds a loose row for each narrowest slot that it
// touches, whatever the number of teams. Now and then the loose rows are folded
// into a row of each width. No row is updated, and readers add up all that they
// find for a slot.
type slotTable struct {
	name   string
	widths []int64 // of the folded rows; each divides the next
	merge  func(rows []packed) (packed, error)
	// edition keeps these rows from the releases that can't read them. It is stored in their width.
	edition int64
}

// editionStep is more than any width.
const editionStep = int64(1) << 48

// stored returns what the column width has for the table's rows of a width.
func (t slotTable) stored(width int64) int64 { return t.edition*editionStep + width }

// packed is a row's sums. Most reads can leave the detail on the disk.
type packed struct{ main, detail []byte }

const (
	loose = 0 // the width of a row that is not folded yet

	// foldAt trades the loose rows that each read must add up against how often a day's row is written anew.
	foldAt = 128
	// foldMost bounds a fold's memory and the time that it keeps the ledger.
	foldMost = 4 * foldAt
)

func floorTo(t, width int64) int64 { return t - (t%width+width)%width }
func ceilTo(t, width int64) int64  { return floorTo(t+width-1, width) }

// row returns the arguments that insert takes. Nil would be NULL.
func (p packed) row(width, start int64) []any {
	if p.detail == nil {
		p.detail = []byte{}
	}
	return []any{width, start, p.main, p.detail}
}

func (t slotTable) insert(ctx context.Context, tx *txn, rows [][]any) error {
	return tx.execEach(ctx, `INSERT INTO `+t.name+` (width, start, main, detail) VALUES ($1, $2, $3, $4)`, rows)
}

// nextInUse returns the start of the first narrowest slot, from a time on, that has a row.
func (t slotTable) nextInUse(ctx context.Context, tx *txn, from int64) (next sql.NullInt64, err error) {
	err = tx.QueryRowContext(ctx, `SELECT min(start) FROM (
		SELECT min(start) AS start FROM `+t.name+` WHERE width = 0 AND start >= $1 UNION ALL
		SELECT min(start) FROM `+t.name+` WHERE width = $2 AND start >= $1) AS firsts`, from, t.widths[0]).Scan(&next)
	return next, err
}

// read visits the fewest rows that cover a span of whole slots. A row is valid only during its visit.
func (t slotTable) read(ctx context.Context, tx *txn, whole span, withDetail bool, visit func(packed) error) error {
	detail := "NULL"
	if withDetail {
		detail = "detail"
	}
	for _, rows := range append(cover(whole, t.widths), slots{loose, whole}) {
		err := eachRow(ctx, tx, func(_ int64, p packed) error { return visit(p) },
			`SELECT start, main, `+detail+` FROM `+t.name+` WHERE width = $1 AND start >= $2 AND start < $3`, t.stored(rows.width), rows.from, rows.to)
		if err != nil {
			return err
		}
	}
	return nil
}

// slots is the rows of one width that start in a span.
type slots struct {
	width int64
	span
}

// cover takes the middle of a span in the widest slots, and its ends in narrower ones.
func cover(s span, widths []int64) []slots {
	if s.from >= s.to {
		return nil
	}
	width, narrower := widths[len(widths)-1], widths[:len(widths)-1]
	whole := span{ceilTo(s.from, width), floorTo(s.to, width)}
	if whole.from >= whole.to {
		return cover(s, narrower)
	}
	ends := append(cover(span{s.from, whole.from}, narrower), cover(span{whole.to, s.to}, narrower)...)
	return append(ends, slots{width, whole})
}

func eachRow(ctx context.Context, tx *txn, visit func(start int64, p packed) error, query string, args ...any) error {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var start int64
		var main, detail sql.RawBytes
		if err := rows.Scan(&start, &main, &detail); err != nil {
			return err
		}
		if err := visit(start, packed{main, detail}); err != nil {
			return err
		}
	}
	return rows.Err()
}

// fold folds loose rows until few are left. Reads give the same before and after.
func (w *writer) fold(ctx context.Context) error {
	tables := []slotTable{sumsTable, serviceTable}
	if edition > 0 {
		tables = append(tables, addedSumsTable(edition))
	}
	for _, table := range tables {
		for {
			var n int
			err := w.db.QueryRowContext(ctx, `SELECT count(*) FROM (SELECT 1 FROM `+table.name+` WHERE width = $1 LIMIT $2) AS few`, table.stored(loose), foldAt).Scan(&n)
			if err != nil {
				return err
			}
			if n < foldAt {
				break
			}
			if err := transact(ctx, w.db, func(tx *txn) error { return table.foldOldest(ctx, tx) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t slotTable) foldOldest(ctx context.Context, tx *txn) error {
	pieces, err := t.take(ctx, tx, `seq IN (SELECT seq FROM `+t.name+` WHERE width = $1 ORDER BY start LIMIT $2)`, [][]any{{t.stored(loose), foldMost}})
	for _, width := range t.widths {
		if err == nil {
			pieces, err = t.foldInto(ctx, tx, width, pieces)
		}
	}
	return err
}

// take deletes the rows that each set of arguments selects, and returns them by their start.
func (t slotTable) take(ctx context.Context, tx *txn, where string, args [][]any) (map[int64][]packed, error) {
	taken := map[int64][]packed{}
	return taken, tx.queryEach(ctx, `DELETE FROM `+t.name+` WHERE `+where+` RETURNING start, main, detail`, args, func(_ int, found cursor) error {
		for found.Next() {
			var start int64
			var p packed
			if err := found.Scan(&start, &p.main, &p.detail); err != nil {
				return err
			}
			taken[start] = append(taken[start], p)
		}
		return nil
	})
}

// foldInto adds pieces to the rows of one width, and returns what it has added to each.
func (t slotTable) foldInto(ctx context.Context, tx *txn, width int64, pieces map[int64][]packed) (map[int64][]packed, error) {
	added := map[int64][]packed{}
	for start, more := range pieces {
		slot := floorTo(start, width)
		added[slot] = append(added[slot], more...)
	}
	starts := slices.Sorted(maps.Keys(added))
	var keys, rows [][]any
	for _, slot := range starts {
		keys = append(keys, []any{t.stored(width), slot})
	}
	before, err := t.take(ctx, tx, `width = $1 AND start = $2`, keys)
	if err != nil {
		return nil, err
	}
	for _, slot := range starts {
		row, err := t.merge(added[slot])
		if added[slot] = []packed{row}; err == nil && len(before[slot]) > 0 {
			row, err = t.merge(append(before[slot], row))
		}
		if err != nil {
			return nil, err
		}
		rows = append(rows, row.row(t.stored(width), slot))
	}
	return added, t.insert(ctx, tx, rows)
}
