package console

import "time"

// searchPatience is how long a page goes on looking for its rows, before it offers to look further.
const searchPatience = 3 * time.Second

// pager reads a table that is too long to hold. A page may be short, or empty, and still have a next.
type pager func(cursor string, limit int) (rows []row, next string, err error)

// pagedTable shows a screenful of rows from the address's cursor on, with a link to the older ones. Its download has them all.
func (v *visit) pagedTable(s tableSpec, read pager, shown int, older string) *panel {
	next := v.query.Get("cursor")
	for began := time.Now(); !v.query.Has("csv"); {
		rows, after, err := read(next, shown-len(s.rows))
		s.rows, next = append(s.rows, rows...), after
		if !v.ok(err) || next == "" || len(s.rows) == shown || time.Since(began) > searchPatience {
			break
		}
	}
	pane := v.table(s)
	if pane.read = read; next != "" {
		pane.More, pane.CSV = &link{Text: older, Href: v.here("cursor", next) + "#" + s.id}, v.csvLink(s.id)
		pane.Empty = "None of the latest matches, but there are older ones to search."
	}
	return pane
}
