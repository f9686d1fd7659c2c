package console

import "net/http"

// tone is how something is doing. Pages show it by a word or a sign as well as by colour.
type tone string

const (
	plain tone = ""
	good  tone = "good"
	warn  tone = "warn"
	bad   tone = "bad"
)

// page is all that the templates draw.
type page struct {
	Title, Lead string
	Gateway     string
	Notice      string
	Who         *visitor // nil where no token is asked for
	Navigation  []link
	Trail       []link
	Filter      *filterForm
	RefreshMS   int64

	Outcome  *outcome
	Problems []string
	Figures  []figure
	Panels   []*panel

	status int
}

type visitor struct{ Name, Role, Team string }

type link struct {
	Text, Href string
	Current    bool
}

// figure is one number, with what it means.
type figure struct {
	ID, Label, Value, Detail, Definition, Href string
	Tone                                       tone
	Trend                                      *chart
}

// panel is a titled part of a page. It shows whichever of its parts are set, in this order.
type panel struct {
	ID, Title, Lead string
	Half            bool // of a wide page's width
	Links           []link
	CSV             string
	Terms           []term

	Items    []item
	Chart    *chart
	Timeline []stretch
	Facts    []fact
	Table    *table
	Empty    string // in place of items, a chart and rows, if it has none
	Notes    []item
	Form     *form
	More     *link

	rows    []row // behind the table or the chart, for the download
	read    pager // in place of rows, if the download has more than can be held
	columns []string
}

// item is a sentence that stands by itself, such as something that needs attention.
type item struct {
	Tone         tone
	Text, Detail string
	Href, Action string
	Form         *form // a button that sees to it
}

type fact struct{ Label, Value, Href string }

// Bare reports whether the panel has nothing to show, and should say why.
func (p *panel) Bare() bool {
	return p.Empty != "" && len(p.Items) == 0 && p.Chart == nil && p.Table == nil
}

func (v *visit) newPage(s screen) *page {
	p := &page{Title: s.title, Gateway: v.cfg.Name, Notice: v.cfg.Admin.Notice, RefreshMS: s.refresh.Milliseconds(), status: http.StatusOK}
	if len(v.cfg.Admin.Tokens) > 0 {
		p.Who = &visitor{v.token.Name, string(v.token.Role), v.token.Team}
	}
	for _, other := range screens() {
		p.Navigation = append(p.Navigation, link{other.title, v.link(other.path), other.path == s.path})
	}
	return p
}

func (p *page) add(panels ...*panel) { p.Panels = append(p.Panels, panels...) }

func (p *page) refuse(status int, title, why string) {
	p.status, p.Title, p.RefreshMS = status, title, 0
	p.add(&panel{ID: "refusal", Title: "Why", Items: []item{{Tone: bad, Text: sentence(why), Href: "/", Action: "Overview"}}})
}

// refuse answers with a page that has only the reason.
func (v *visit) refuse(status int, title, why string) {
	p := v.newPage(screen{})
	p.refuse(status, title, why)
	render(v.w, status, "page", p)
}
