package console

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

const entriesShown = 12

func (c operationsPage) auditPanel() *panel {
	spec := tableSpec{
		id: "audit", title: "Audit log", columns: []string{"time", "kind", "by", "text", "reason"},
		lead:  "All that applies to the chosen team and model, in the chosen period.",
		empty: "Changes of level, drains, keys, imports and alerts will be listed here, with who and why.",
	}
	query, writeTime := c.filter.apiQuery(), c.times.format
	if c.filter.period == operationsPeriod { // the default period is too short to explain the present state
		query, spec.lead = withParams(query, "from", ""), "All that applies to the chosen team and model, also from before the last hour."
	}
	if c.links.query.Has("csv") {
		writeTime = audit.TimesIn(c.cfg.Timezone)
	}
	read := func(cursor string, limit int) (rows []row, next string, err error) {
		page, err := c.data.audit(withParams(query, "cursor", cursor, "limit", strconv.Itoa(limit)))
		for _, text := range page.Data {
			var e audit.Entry
			if err := json.Unmarshal(text, &e); err != nil {
				return nil, "", err
			}
			e = e.WithTimes(writeTime)
			rows = append(rows, row{
				"time": value(e.Time.Format(time.RFC3339Nano)), "kind": value(e.Kind), "by": value(e.By), "text": value(e.Text), "reason": value(e.Reason),
			})
		}
		return rows, page.Next, err
	}
	return c.ui.pagedTable(c.data, spec, read, entriesShown, "Older entries")
}
