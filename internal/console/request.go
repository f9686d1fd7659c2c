package console

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// stretch is a part of a request's time, placed in percent of the whole.
type stretch struct {
	Label, Length, Detail string
	X, Width              float64
}

func request(v *visit, p *page) {
	id := v.r.PathValue("id")
	text, err := v.api.Record(v.r.Context(), id)
	var record meter.Record
	var fields row
	if err == nil {
		err = cmp.Or(json.Unmarshal(text, &record), json.Unmarshal(text, &fields))
	}
	if err != nil {
		p.refuse(cmp.Or(statusOf(err), http.StatusInternalServerError), "This request can't be shown", err.Error())
		return
	}
	p.Trail = []link{{Text: "Requests", Href: address("/requests", v.query)}, {Text: id, Current: true}}
	p.Title = fmt.Sprintf("A request of team %s", fields.shown("team"))
	p.Lead = fmt.Sprintf("%s at %s.", fields.shown("endpoint"), record.Time.In(v.cfg.Timezone).Format("15:04:05 MST on 2 January 2006"))

	result := figure{ID: "result", Label: "Result", Value: string(fate(fields)), Tone: fateTone(fate(fields)), Detail: fmt.Sprint("Status ", record.Status)}
	if why := cmp.Or(record.Error, record.FinishReason); why != "" {
		result.Detail += ", " + why
	}
	if record.CacheSource != meter.Unknown {
		fields["token_hit_rate"] = share(float64(record.Tokens.Cached), float64(record.Tokens.Prompt))
	}
	p.Figures = slices.Concat([]figure{result}, v.speedFigures(fields), []figure{v.figure("token_hit_rate", fields, nil, ""), v.figure("cost_usd", fields, nil, "")})

	cost, facts := v.costPanel(&record), factsPanel(fields)
	cost.Half, facts.Half = true, true
	p.add(&panel{ID: "timeline", Title: "Timeline", Timeline: timeline(&record)}, &panel{ID: "why", Title: "Why", Items: v.reasons(&record)}, cost, facts)
}

func ms(d time.Duration) string { return duration(float64(d) / float64(time.Millisecond)) }

func timeline(r *meter.Record) (stretches []stretch) {
	var at time.Duration
	add := func(label string, until time.Duration, detail string) {
		const thinnest = 0.4
		until = min(max(until, at), r.Total)
		width := max(*bar(float64(until-at), float64(r.Total)), thinnest)
		stretches = append(stretches, stretch{label, ms(until - at), detail, min(*bar(float64(at), float64(r.Total)), 100-width), width})
		at = until
	}
	if r.Attempts == 0 {
		add("In the gateway", r.Total, "It reached no replica")
		return stretches
	}
	add("Queue", r.Queue, "Read, standardised and admitted")
	attempts := ""
	if r.Attempts > 1 {
		attempts = fmt.Sprintf(", after %d attempts", r.Attempts)
	}
	if !r.TTFT.Known {
		detail := "Prefill and output together"
		if r.Result != meter.Answered {
			detail = "Until it ended as " + string(r.Result)
		}
		add("Engine", r.Total, detail+attempts)
		return stretches
	}
	add("First token", r.TTFT.Value, fmt.Sprintf("Prefill of %s uncached tokens%s", grouped(float64(r.Tokens.Uncached())), attempts))
	pace := grouped(float64(r.Tokens.Output)) + " tokens"
	if r.TBTMean.Known {
		pace += fmt.Sprintf(", %s apart; the longest gap was %s", ms(r.TBTMean.Value), ms(r.TBTMax.Value))
	}
	add("Streaming", r.Total, pace)
	return stretches
}

// costPanel shows amounts exactly, so that the sum can be checked.
func (v *visit) costPanel(r *meter.Record) *panel {
	spec := tableSpec{
		id: "cost", title: "Cost, worked out", columns: []string{"part", "tokens", "price", "amount_usd"},
		empty: "Its model has no price, so it is metered only in tokens.",
		decorate: func(r row, column string, c *cell) {
			if termOf(column).unit == dollars && r[column] != "" {
				c.Text = exactDollars(r[column])
			} else if r[column] == "" {
				c.Text = ""
			}
		},
	}
	if !r.Price.Known {
		if r.Cost.Known {
			spec.empty = "It reached no engine, and cost nothing."
		}
		return v.table(spec)
	}
	price, cost := r.Price.Value, r.Cost.Value
	line := func(part string, n int64, rate, amount meter.USD) row {
		return row{"part": value(part), "tokens": numeric(n), "price": value(rate.String()), "amount_usd": value(amount.String())}
	}
	spec.rows = []row{
		line("Cached prompt", r.Tokens.Cached, price.CachedInput, cost.Cached), line("Uncached prompt", r.Tokens.Uncached(), price.Input, cost.Uncached),
		line("Output", r.Tokens.Output, price.Output, cost.Output),
	}
	spec.total = row{"tokens": numeric(r.Tokens.Prompt + r.Tokens.Output), "amount_usd": value(cost.Total().String())}
	pane := v.table(spec)
	pane.Table.Total[2].Text, pane.Table.Total[3].Text = "", exactDollars(spec.total["amount_usd"])
	note := func(when bool, format string, args ...any) {
		if when {
			pane.Notes = append(pane.Notes, item{Text: fmt.Sprintf(format, args...)})
		}
	}
	note(r.Tokens.CacheWrite > 0, "%d of the uncached tokens were written to the cache, at $%s, or $%s for an hour.", r.Tokens.CacheWrite, price.CacheWrite, price.CacheWrite1h)
	note(r.UsageSource == meter.Estimated, "The engine gave no usage, so the tokens are estimated.")
	note(cost.Saved > 0, "Caching saved $%s.", cost.Saved)
	note(cost.DownshiftSaved > 0, "The smaller model saved $%s.", cost.DownshiftSaved)
	note(r.GPUCost.Known, "Its share of its replica's busy GPU cost is $%s, which is not added to this.", r.GPUCost.Value)
	return pane
}

func factsPanel(fields row) *panel {
	pane := &panel{ID: "facts", Title: "Who and where"}
	for _, name := range []string{"team", "org", "product", "key", "class", "task", "user", "tags", "model_requested", "model", "backend", "template", "gateway", "trace_id"} {
		if fields[name] == "" {
			continue
		}
		f := fact{Label: termOf(name).Title, Value: fields.shown(name)}
		if name == "task" || name == "user" || name == "trace_id" {
			f.Href = address("/requests", url.Values{"q": {fields.text(name)}, "period": {"90d"}})
		}
		pane.Facts = append(pane.Facts, f)
	}
	return pane
}
