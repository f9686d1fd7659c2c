// Package console is the admin port's pages.
//
// It is a client of the admin API, in the same process and with the visitor's
// own token, so it can show and change nothing that the API would refuse them.
// A page is a function that fills a [page] with figures, tables and charts;
// the templates know how to draw those, and nothing of what they mean.
package console

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
)

// contentPolicy lets a page use the console's own files and nothing else, whatever text gets into it.
const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

var (
	//go:embed templates/*.html
	templateFiles embed.FS
	//go:embed assets
	assets embed.FS

	templates = template.Must(template.New("").Funcs(template.FuncMap{"asset": assetURL}).ParseFS(templateFiles, "templates/*.html"))
)

// screen is one of the console's pages.
type screen struct {
	path, title string
	period      string        // that it shows unless the URL names one
	refresh     time.Duration // 0 is never
	fill        func(*visit, *page)
}

func screens() []screen {
	return []screen{
		{"/", "Overview", "30d", 10 * time.Second, overview},
		{"/operations", "Operations", operationsPeriod, 2 * time.Second, operations},
		{"/cache", "Cache", "30d", 0, cachePage},
		{"/teams", "Teams", "30d", 0, teams},
		{"/scorecard", "Scorecard", "90d", 0, scorecard},
		{"/requests", "Requests", "24h", 0, requests},
	}
}

type console struct {
	api      *admin.API
	config   func() *config.Config
	sessions *sessions
	scores   *recentScores

	submissions submissions
	outcomes    *outcomes
	interrupted *outcomes // apart from the others, so that strangers can't push those out
}

// Mount adds the console to an admin port.
func Mount(api *admin.API, current func() *config.Config) {
	c := &console{api: api, config: current, sessions: newSessions(current()), scores: newRecentScores(), outcomes: newOutcomes(), interrupted: newOutcomes()}
	for _, s := range screens() {
		pattern := "GET " + s.path
		if s.path == "/" {
			pattern += "{$}"
		}
		api.Mount(pattern, c.signedIn(func(v *visit) { c.show(v, s) }))
	}
	api.Mount("GET /requests/{id}", c.signedIn(func(v *visit) {
		v.keepFiltersOfReferrer()
		c.show(v, screen{path: "/requests", title: "Request", fill: request})
	}))
	api.Mount("GET /downloads/{name}", c.signedIn(c.download))
	for name, a := range actions() {
		api.Mount("POST "+actionsPath+name, c.signedIn(func(v *visit) { c.act(v, name, a) }))
	}
	api.Mount("GET /sign-in", http.HandlerFunc(c.askForToken))
	api.Mount("POST /sign-in", http.HandlerFunc(c.signIn))
	api.Mount("POST /sign-out", http.HandlerFunc(c.signOut))
	api.Mount("GET /assets/{name}", http.HandlerFunc(serveAsset))
	api.MountNotFound(http.HandlerFunc(c.notFound))
}

func (c *console) newVisit(w http.ResponseWriter, r *http.Request, cfg *config.Config, token config.Token) *visit {
	return &visit{
		w: w, r: r, query: r.URL.Query(), cfg: cfg, token: token, api: c.api.ClientFor(token),
		now: time.Now().In(cfg.Timezone), once: rand.Text(), recentScores: c.scores,
	}
}

func (c *console) show(v *visit, s screen) {
	mistake := v.readFilter(s.period)
	p := v.newPage(s)
	if p.Filter = v.filterForm(s); mistake != nil {
		p.refuse(http.StatusBadRequest, "This address can't be shown", mistake.Error())
	} else {
		s.fill(v, p)
	}
	if id := v.query.Get("csv"); id != "" && p.status == http.StatusOK {
		v.sendCSV(p, id)
		return
	}
	done := v.query.Get("done")
	v.showOutcome(p, cmp.Or(c.outcomes.take(done), c.interrupted.take(done)))
	p.Problems = v.problems
	render(v.w, p.status, "page", p)
}

// notFound tells a stranger nothing of the gateway.
func (c *console) notFound(w http.ResponseWriter, r *http.Request) {
	cfg := c.config()
	token, signedIn := c.sessions.tokenOf(r, cfg.Admin.Tokens)
	if !signedIn {
		cfg = &config.Config{Timezone: time.UTC}
	}
	c.newVisit(w, r, cfg, token).refuse(http.StatusNotFound, "There is no such page", fmt.Sprintf("the console has no page at %.200q; its pages are listed above", r.URL.Path))
}

func render(w http.ResponseWriter, status int, name string, data any) {
	var html bytes.Buffer
	if err := templates.ExecuteTemplate(&html, name, data); err != nil {
		http.Error(w, "The page could not be drawn: "+err.Error(), http.StatusInternalServerError)
		return
	}
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "same-origin")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // a visitor who has left needs no error
}

// assetURL changes with the file, so that browsers may keep it for ever.
func assetURL(name string) (string, error) {
	text, err := fs.ReadFile(assets, "assets/"+name)
	digest := sha256.Sum256(text)
	return fmt.Sprintf("/assets/%s?v=%x", name, digest[:4]), err
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	http.ServeFileFS(w, r, assets, "assets/"+r.PathValue("name"))
}
