package imports

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"
	"github.com/tidwall/gjson"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
)

// BillOptions say whose a bill is, which rows count, and what they were for.
type BillOptions struct {
	Source string

	rates    map[string]decimal.Decimal // dollars for one of each currency
	machines []namedMachine
	only     map[string][]selector // by field
	rules    []rule
	tags     purpose // the names of the tags that give each part
}

type purpose struct{ model, team, backend string }

// selector picks rows by resource, account or tag:NAME.
type selector struct {
	field   string
	pattern *regexp.Regexp
}

type rule struct {
	selector
	purpose
}

// BillParameters are those that [ParseBillOptions] reads.
var BillParameters = []string{"source", "rate", "gpu", "only", "map", "model_tag", "team_tag", "backend_tag"}

var (
	rateForm = regexp.MustCompile(`^([A-Za-z]{3})=(\d{1,6}(?:\.\d+)?)$`)
	gpuForm  = regexp.MustCompile(`^(.+)=(\d{1,3}(?:\.\d+)?)x(.+)$`)
)

// ParseBillOptions reads a route's parameters, which are named as the flags are.
func ParseBillOptions(params url.Values) (BillOptions, error) {
	o := BillOptions{
		Source: params.Get("source"), rates: map[string]decimal.Decimal{}, only: map[string][]selector{},
		tags: purpose{params.Get("model_tag"), params.Get("team_tag"), params.Get("backend_tag")},
	}
	for _, text := range params["rate"] {
		parts := rateForm.FindStringSubmatch(text)
		if parts == nil || decimal.RequireFromString(parts[2]).IsZero() {
			return o, fmt.Errorf("rate: %q is not a currency and its worth in dollars, such as EUR=1.08", text)
		}
		o.rates[strings.ToUpper(parts[1])] = decimal.RequireFromString(parts[2])
	}
	for _, text := range params["gpu"] {
		parts := gpuForm.FindStringSubmatch(text)
		if parts == nil {
			return o, fmt.Errorf("gpu: %q is not a text and the GPUs that it stands for, such as p5.48xlarge=8xH100-SXM", text)
		}
		gpus, _ := strconv.ParseFloat(parts[2], 64) // it is digits
		o.machines = append(o.machines, namedMachine{strings.ToLower(parts[1]), machine{parts[3], gpus}})
	}
	for _, text := range params["only"] {
		s, err := parseSelector(text)
		if err != nil {
			return o, fmt.Errorf("only: %w", err)
		}
		o.only[s.field] = append(o.only[s.field], s)
	}
	for _, text := range params["map"] {
		r, err := parseRule(text)
		if err != nil {
			return o, fmt.Errorf("map: %w", err)
		}
		o.rules = append(o.rules, r)
	}
	return o, nil
}

func parseSelector(text string) (selector, error) {
	field, glob, ok := strings.Cut(text, "=")
	if !ok || field != "resource" && field != "account" && !strings.HasPrefix(field, "tag:") {
		return selector{}, fmt.Errorf("%q is not resource=PATTERN, account=PATTERN or tag:NAME=PATTERN", text)
	}
	pattern, err := regexp.Compile("(?is)^" + strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*") + "$")
	return selector{field, pattern}, err
}

func parseRule(text string) (r rule, err error) {
	parts := strings.Split(text, ",")
	if r.selector, err = parseSelector(parts[0]); err != nil {
		return r, err
	}
	targets := map[string]*string{"model": &r.model, "team": &r.team, "backend": &r.backend}
	for _, part := range parts[1:] {
		name, value, _ := strings.Cut(strings.TrimSpace(part), "=")
		if targets[name] == nil || value == "" {
			return r, fmt.Errorf("%q is not model=NAME, team=NAME or backend=NAME", part)
		}
		*targets[name] = value
	}
	if len(parts) == 1 {
		return r, fmt.Errorf("%q assigns nothing: write it like resource=i-0abc*,model=big", text)
	}
	return r, nil
}

func (s selector) matches(row *sheet.Row) bool {
	values := []string{row.Text("ResourceId"), row.Text("ResourceName")}
	if name, isTag := strings.CutPrefix(s.field, "tag:"); isTag {
		values = []string{tagOf(row, name)}
	} else if s.field == "account" {
		values = []string{row.Text("BillingAccountId"), row.Text("SubAccountId"), row.Text("SubAccountName")}
	}
	return slices.ContainsFunc(values, func(value string) bool { return value != "" && s.pattern.MatchString(value) })
}

// tagOf also finds a tag under the prefix that AWS gives to users' own.
func tagOf(row *sheet.Row, name string) (found string) {
	if name == "" {
		return ""
	}
	gjson.Parse(row.Text("Tags")).ForEach(func(key, value gjson.Result) bool {
		if strings.EqualFold(key.Str, name) || strings.EqualFold(key.Str, "user:"+name) {
			found = value.String()
		}
		return found == ""
	})
	return found
}

// selects reports whether a row passes --only. It must match one pattern for each field that has any.
func (o *BillOptions) selects(row *sheet.Row) bool {
	for _, choices := range o.only {
		if !slices.ContainsFunc(choices, func(s selector) bool { return s.matches(row) }) {
			return false
		}
	}
	return true
}

// assign sets a line's model, team and backend. Each comes from the first matching rule that gives it, or else
// from the row's tags.
func (o *BillOptions) assign(row *sheet.Row, line *fleetdata.BillLine) {
	fill := func(p purpose) {
		line.Model, line.Team, line.Backend = cmp.Or(line.Model, p.model), cmp.Or(line.Team, p.team), cmp.Or(line.Backend, p.backend)
	}
	for _, r := range o.rules {
		if r.matches(row) {
			fill(r.purpose)
		}
	}
	fill(purpose{tagOf(row, o.tags.model), tagOf(row, o.tags.team), tagOf(row, o.tags.backend)})
}

func (o *BillOptions) readsFOCUSColumns() bool {
	return len(o.only)+len(o.rules)+len(o.machines) > 0 || o.tags != purpose{}
}

func (o *BillOptions) rateFor(row *sheet.Row, column string) decimal.Decimal {
	currency := strings.ToUpper(row.Text(column))
	if currency == "USD" || currency == "" && row.Layout() == plainLayout {
		return dollarRate
	}
	rate, known := o.rates[currency]
	if !known {
		row.Refuse(column, "is not USD: give the dollars that one is worth, as in --rate %.3s=1.08", cmp.Or(currency, "EUR"))
	}
	return rate
}
