package report

import (
	"context"
	_ "embed"
	"errors"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/ledger"
)

//go:embed packet.html
var packetSource string

var packetTemplate = template.Must(template.New(Packet).Parse(packetSource))

// page is what the packet's template shows.
type page struct {
	Period, Made string
	Basis        string
	Trend        string // the unit of time of the charts
	Cards        []card
	Notes        []string
	Limited      bool // whether any number has a threshold

	Breaches, RowBreaches, Numbers, Sums, Lines, Adjustments, Missing grid

	Advice     []string
	Commitment []grid
}

// card is one number, with its trend.
type card struct {
	Title, Formula, Value, Limit string
	Breached                     bool
	Chart                        *chart // nil without a known value
}

var cardTexts = map[finance.Number]struct{ title, formula string }{
	finance.BusyFraction:   {"Busy fraction", "busy ÷ paid GPU hours"},
	finance.CostPerTask:    {"Cost per task", "GPU and provider spend ÷ qualified tasks"},
	finance.SLOAttainment:  {"SLO attainment", "good ÷ all request minutes"},
	finance.CommitCoverage: {"Commitment coverage", "committed ÷ paid GPU hours"},
	finance.LeadTimeP50:    {"Lead time, median", "from model ready to serving"},
	finance.LeadTimeP90:    {"Lead time, 90th percentile", "from model ready to serving"},
	finance.SpendToBudget:  {"Spend to budget", "GPU spend ÷ the fleet's budget"},
}

// packet makes the page for a review. If the request groups by a period, that is the step of the charts; the other
// columns group the tables. In any format but HTML it is the same as the scorecard.
func packet(ctx context.Context, reader *ledger.Reader, req Request) (*Report, error) {
	by, err := parseGrouping(req.By)
	if err != nil {
		return nil, err
	}
	overTime := req
	req.By, overTime.By = nil, nil
	for _, a := range by {
		if a.period == nil {
			req.By = append(req.By, a.name)
		} else {
			overTime.By = []string{a.name}
		}
	}
	whole, err := readScores(ctx, reader, req, "team")
	if err != nil {
		return nil, err
	}
	trend, err := readScores(ctx, reader, overTime, "week")
	if err != nil {
		return nil, err
	}
	report := whole.report()
	p := newPage(req, whole, trend, report)

	req.By = nil
	costs, err := allocation(ctx, reader, req)
	if err != nil {
		return nil, err
	}
	p.Lines, p.Adjustments = gridOf(costs.annexed("lines")), gridOf(costs.annexed("credits_and_tax"))
	if err := p.advise(ctx, reader, req); err != nil {
		return nil, err
	}
	report.html = func(w io.Writer) error {
		var basis strings.Builder
		report.basis.writeFooter(&basis) // which Run has added by now
		p.Basis = basis.String()
		return packetTemplate.Execute(w, p)
	}
	return report, nil
}

// advise adds the commitment advice, or the reason why there is none.
func (p *page) advise(ctx context.Context, reader *ledger.Reader, req Request) error {
	if req.filtered() {
		p.Advice = []string{"GPUs are committed for the whole fleet, so only its packet has advice."}
		return nil
	}
	advice, err := commitment(ctx, reader, req)
	if _, isRequestError := errors.AsType[*RequestError](err); isRequestError {
		p.Advice = []string{"There is no advice: " + err.Error() + "."}
		return nil
	} else if err != nil {
		return err
	}
	p.Advice = strings.Split(advice.title, "\n")
	for _, view := range advice.views {
		p.Commitment = append(p.Commitment, gridOf(view.table))
	}
	return nil
}

func newPage(req Request, whole, trend *scores, scorecard *Report) *page {
	p := &page{
		Period: periodText(req) + req.scope(), Made: req.Now.In(req.Zone).Format("2006-01-02 15:04") + " " + req.Zone.String(),
		Trend: trend.by[0].name, Limited: len(whole.limits) > 0, Notes: whole.total.notes(),
		Breaches: gridOf(whole.breachTable(whole.total)), RowBreaches: gridOf(whole.breachTable(whole.rows...)),
		Numbers: gridOf(scorecard.main.narrowed(whole.by, numberNames()...)),
		Sums:    gridOf(scorecard.main.narrowed(whole.by, "busy_gpu_hours", "paid_gpu_hours", "committed_gpu_hours", "gpu_spend_usd", "provider_spend_usd", "qualified_tasks", "good_req_minutes", "req_minutes")),
		Missing: gridOf(scorecard.annexed("missing")),
	}
	if whole.replaced != 0 {
		p.Notes = append(p.Notes, "Imported weeks with a spend of "+readable("imported_usd", money(whole.imported))+
			" stand in place of "+readable("measured_usd", money(whole.replaced))+" from the bill or the backends' settings.")
	}
	breaches := whole.breaches(whole.total)
	for _, n := range finance.Numbers {
		c := card{
			Title: cardTexts[n].title, Formula: cardTexts[n].formula, Value: readable(string(n), whole.total.number(n)),
			Breached: slices.ContainsFunc(breaches, func(b breach) bool { return b.number == n }),
			Chart:    trend.chart(n),
		}
		if limit, limited := whole.limits[n]; limited {
			c.Limit = "at most "
			if n.HasFloor() {
				c.Limit = "at least "
			}
			c.Limit += readableFloat(n, limit.Threshold)
		}
		p.Cards = append(p.Cards, c)
	}
	return p
}

// notes say what a reader must know of the sums.
func (r *scoreRow) notes() (notes []string) {
	note := func(part, whole float64, text string) {
		if part > 0 && whole > 0 {
			notes = append(notes, readable("share", quotient(part, whole))+" "+text)
		}
	}
	note(r.EstimatedBusy, r.Busy.Value, "of the busy hours are estimated from the time that a replica had work.")
	note(r.Unseen, r.Paid.Value, "of the paid hours have no samples, and count as not busy.")
	note(float64(r.BySettings), float64(r.Spend.Value), "of the GPU spend is on no bill, and is estimated from the backends' settings.")
	note(float64(r.OffFleet.UncostedTasks), float64(r.QualifiedTasks.Value), "of the qualified tasks have no known cost, and are left out of the cost per task.")
	note(r.NamedBusy, r.MeasuredBusy, "of the measured busy hours have a named product.")
	note(float64(r.Good), float64(r.Judged), "of the requests with an objective met it.")
	return notes
}

func periodText(req Request) string {
	text := func(t time.Time) string {
		t = t.In(req.Zone)
		if t.Hour()+t.Minute()+t.Second() == 0 {
			return t.Format(time.DateOnly)
		}
		return t.Format(time.RFC3339)
	}
	switch {
	case req.From.IsZero() && req.To.IsZero():
		return "All of the ledger"
	case req.To.IsZero():
		return "From " + text(req.From)
	case req.From.IsZero():
		return "Before " + text(req.To)
	}
	return "From " + text(req.From) + " to before " + text(req.To)
}
