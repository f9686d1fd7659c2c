package console

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gateway/sluice/meter"
)

const requestsShown = 30

func requests(v *visit, p *page) {
	p.Lead = "Every request has a record. None has a prompt or an answer in it."
	causes := field{Name: "miss_cause", Label: "Cache miss", Options: []option{{"", "Any or none"}}}
	for _, cause := range slices.Sorted(maps.Keys(causeNames)) {
		causes.Options = append(causes.Options, option{string(cause), causeNames[cause]})
	}
	fields := []field{
		{Name: "q", Label: "Search", Type: "search", Hint: "An id, task, user, key or tag", Wide: true},
		choice("result", "Result", "", "Any", string(meter.Answered), string(meter.Cancelled), string(meter.Rejected), string(meter.Invalid), string(meter.Failed)),
		choice("class", "Class", "", "Any", slices.Sorted(maps.Keys(v.cfg.Classes))...),
		{Name: "within_slo", Label: "Latency", Options: []option{{"", "Any"}, {"false", "Out of SLO"}, {"true", "In SLO"}}},
		choice("degraded", "Degraded", "", "Either way", "trim", "downshift"),
		causes,
		{Name: "backend", Label: "Replica"},
	}
	query := v.apiQuery()
	for i, f := range fields {
		fields[i].set(strings.TrimSpace(v.query.Get(f.Name)))
		query = changed(query, f.Name, fields[i].Value)
	}
	if strings.HasPrefix(query.Get("q"), "req_") { // whose owner need not know when it was
		query = changed(query, "from", "", "to", "")
	}
	read := func(cursor string, limit int) ([]row, string, error) {
		return v.records(changed(query, "cursor", cursor, "limit", strconv.Itoa(limit)))
	}
	pane := v.pagedTable(tableSpec{
		id: "requests", title: "Newest first", decorate: v.decorateRequest, empty: "No request matches. Try a longer period, or fewer filters.",
		columns: []string{"time", "team", "class", "model", "result", "cost_usd", "ttft_ms", "tbt_mean_ms", "total_ms", "prompt_tokens", "cached_tokens", "miss_cause", "tags"},
	}, read, requestsShown, "Older requests")
	pane.columns = downloadedOfRequests
	pane.Links = []link{{Text: "Export the period", Href: address("/downloads/records", query)}}
	p.add(&panel{ID: "search", Form: v.search("Search", fields...)}, pane)
}

var downloadedOfRequests = []string{
	"id", "time", "team", "class", "model", "result", "ttft_ms", "total_ms", "prompt_tokens", "cached_tokens", "cost_usd", "miss_cause", "tags",
	"model_requested", "degraded", "backend", "output_tokens", "within_slo", "task", "user", "tbt_mean_ms",
}

func (v *visit) decorateRequest(r row, column string, c *cell) {
	switch column {
	case "time":
		c.Href = "/requests/" + url.PathEscape(r.text("id"))
	case "result":
		c.Text, c.Tone = string(fate(r)), fateTone(fate(r))
	case "miss_cause":
		c.Text = causeName(r[column])
	case "ttft_ms", "tbt_mean_ms", "total_ms":
		for _, missed := range v.missedBy(r) {
			if missed.column == column {
				c.Text, c.Tone = r.shown(column)+" > "+ms(missed.allowed), bad
			}
		}
	}
}

// fate is a record's result, but says how an answer was degraded.
func fate(record row) value {
	switch steps := record.text("degraded"); {
	case record["result"] != value(meter.Answered):
	case strings.Contains(steps, "downshift"):
		return "downshifted"
	case steps != "":
		return "trimmed"
	}
	return record["result"]
}

func fateTone(fate value) tone {
	switch meter.Result(fate) {
	case meter.Answered:
		return good
	case meter.Failed, meter.Rejected:
		return bad
	}
	return warn
}
