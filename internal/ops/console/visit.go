package console

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/internal/ops/status"
)

// visit is one request by someone who may be here. What it can't read becomes a
// problem on the page, and the rest is shown: the switch must work while the ledger is down.
type visit struct {
	w     http.ResponseWriter
	r     *http.Request
	query url.Values
	cfg   *config.Config
	token config.Token
	api   *admin.Client
	now   time.Time
	once  string // tells the forms of this page from those of any other

	recentScores *recentScores

	filter
	problems []string
}

func (v *visit) mayChange() bool { return v.token.Role == config.Operator }

// seesFleet reports whether the visitor is not limited to one team.
func (v *visit) seesFleet() bool { return v.token.Team == "" }

// ok notes an error, and reports whether there was none.
func (v *visit) ok(err error) bool {
	if err != nil && !slices.Contains(v.problems, err.Error()) {
		v.problems = append(v.problems, err.Error())
	}
	return err == nil
}

func statusOf(err error) int {
	if reply, ok := errors.AsType[*admin.ReplyError](err); ok {
		return reply.Status
	}
	return 0
}

func (v *visit) status() status.Status {
	s, err := v.api.Status(v.r.Context())
	v.ok(err)
	return s
}

// report is a report's JSON, with those of its annexes that the console shows.
type report struct {
	Data  []row
	Total row

	Holdout, Gains, Breaches, Missing, Demand []row
	ReplacedSpend                             []row `json:"replaced_spend"`
}

// report reads one for the visit's period, team and model. Changes are pairs of name and value; an empty value removes one.
func (v *visit) report(name string, changes ...string) report {
	r, err := v.tryReport(name, changes...)
	v.ok(err)
	return r
}

func (v *visit) tryReport(name string, changes ...string) (r report, err error) {
	text, err := v.api.Report(v.r.Context(), name, changed(v.apiQuery(), changes...))
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	return r, err
}

// records reads a page of them.
func (v *visit) records(query url.Values) (rows []row, next string, err error) {
	page, err := v.api.Records(v.r.Context(), query)
	rows = make([]row, len(page.Data))
	for i, text := range page.Data {
		if err := json.Unmarshal(text, &rows[i]); err != nil {
			return nil, "", err
		}
	}
	return rows, page.Next, err
}

func changed(query url.Values, changes ...string) url.Values {
	query = maps.Clone(query)
	for pair := range slices.Chunk(changes, 2) {
		if query.Set(pair[0], pair[1]); pair[1] == "" {
			query.Del(pair[0])
		}
	}
	return query
}

func address(path string, query url.Values) string {
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// link returns the address of a page, for the period, team and model that the visitor has chosen.
func (v *visit) link(path string, changes ...string) string {
	return address(path, changed(v.chosen(), changes...))
}

// drill is link to a page whose own usual period must not replace this one's.
func (v *visit) drill(path string, changes ...string) string {
	return v.link(path, append([]string{"period", v.period}, changes...)...)
}

// here returns the address of this page, with all its parameters.
func (v *visit) here(changes ...string) string {
	return address(v.r.URL.Path, changed(v.query, append([]string{"done", "", "csv", ""}, changes...)...))
}

// selection returns the parameters that say what the page is about, without the place in a long table.
func (v *visit) selection() url.Values { return changed(v.query, "done", "", "csv", "", "cursor", "") }

func (v *visit) csvLink(table string) string { return v.here("csv", table, "cursor", "") }

// keepFiltersOfReferrer is for a page whose address has no filters, so that its links lead back to the same list.
func (v *visit) keepFiltersOfReferrer() {
	if from, err := url.Parse(v.r.Referer()); err == nil && from.Path == "/requests" && len(v.query) == 0 {
		v.query = changed(from.Query(), "done", "", "csv", "")
	}
}
