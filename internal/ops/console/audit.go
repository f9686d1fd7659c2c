package console

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

const entriesShown = 12

func (v *visit) auditPanel() *panel {
	spec := tableSpec{
		id: "audit", title: "Audit log", columns: []string{"time", "kind", "by", "text", "reason"},
		lead:  "All that applies to the chosen team and model, in the chosen period.",
		empty: "Changes of level, drains, keys, imports and alerts will be listed here, with who and why.",
	}
	query, writeTime := v.apiQuery(), v.clockTime
	if v.period == operationsPeriod { // which is too short to explain the present state
		query, spec.lead = changed(query, "from", ""), "All that applies to the chosen team and model, also from before the last hour."
	}
	if v.query.Has("csv") {
		writeTime = audit.TimesIn(v.cfg.Timezone)
	}
	read := func(cursor string, limit int) (rows []row, next string, err error) {
		page, err := v.api.Audit(v.r.Context(), changed(query, "cursor", cursor, "limit", strconv.Itoa(limit)))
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
	return v.pagedTable(spec, read, entriesShown, "Older entries")
}
