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
