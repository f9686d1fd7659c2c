// Package admin is the admin port's API, and a client of it.
//
// It reads the ledger and asks the gateway for its state, and so is never in
// the way of a request.
package admin

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/pprof"
	"strings"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// Process is the running gateway, as the admin API sees it.
type Process interface {
	Config() *config.Config
	State() status.State
	Status() status.Status
	Reload(by string) error
	// Controls returns an error while the gateway is starting.
	Controls() (Controls, error)
}

// Controls steer the application port.
type Controls interface {
	KeyControls
	Degrade(ctx context.Context, order policy.Order) (status.Degraded, error)
	EndOrder(ctx context.Context, ending policy.Ending) (status.Ended, error)
	Drain(ctx context.Context, drain policy.Drain) (status.Drained, error)
	SwitchRule(ctx context.Context, id string, on bool, by string) (status.Rule, error)
}

// handler serves one route. Who is the name of the caller's token.
type handler func(w http.ResponseWriter, r *http.Request, who string) error

// teamHandler serves a route that a team's token may use too, and must hold it to that team.
type teamHandler func(w http.ResponseWriter, r *http.Request, caller config.Token) error

// router puts each route behind the admin tokens.
type router struct {
	mux    *http.ServeMux
	config func() *config.Config
	// patterns are those of the routes that ask for a token.
	patterns []string
	// lostBrowser answers a browser that asks for a page that is not there. It may be nil.
	lostBrowser http.Handler
}

// API is the admin port's handler.
type API struct {
	http.Handler
	routes *router
}

// New returns an API of a running gateway.
func New(process Process, reader *ledger.Reader) *API {
	routes := newRouter(process.Config, reader)
	operations{process}.addTo(routes)
	keyRoutes{process}.addTo(routes)

	profiles := http.NewServeMux()
	profiles.HandleFunc("/debug/pprof/", pprof.Index)
	profiles.HandleFunc("/debug/pprof/profile", pprof.Profile)
	routes.handleForOperators("GET /debug/pprof/", func(w http.ResponseWriter, r *http.Request, _ string) error {
		profiles.ServeHTTP(w, r)
		return nil
	})
	// Without tokens, nothing else would stop a web page from posting to a loopback port.
	return &API{Handler: guardHosts(process.Config, http.NewCrossOriginProtection().Handler(routes)), routes: routes}
}

// Mount adds a route that asks for no token, and so must see to that itself.
func (a *API) Mount(pattern string, handler http.Handler) { a.routes.mux.Handle(pattern, handler) }

// MountNotFound sets the page that a browser gets, outside /api, in place of the API's error for no such route.
func (a *API) MountNotFound(handler http.Handler) { a.routes.lostBrowser = handler }

// vouchedFor is the key under which a request's context has a token that has been checked already.
type vouchedFor struct{}

// As returns the API's routes for a caller who is known to hold a token.
func (a *API) As(token config.Token) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.routes.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), vouchedFor{}, token)))
	})
}

// ClientFor returns a Client that may do what a token may, with no network between.
func (a *API) ClientFor(token config.Token) *Client {
	return &Client{base: "http://gateway", http: &http.Client{Transport: inProcess{a.As(token)}}}
}

// Anonymous stands for every caller of a port that has no tokens.
var Anonymous = config.Token{Name: "anonymous", Role: config.Operator}

// newRouter returns a router with the routes that need only the ledger.
func newRouter(current func() *config.Config, reader *ledger.Reader) *router {
	routes := &router{mux: http.NewServeMux(), config: current}
	books{reader, current}.addTo(routes)
	return routes
}

func (rt *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch _, pattern := rt.mux.Handler(r); {
	case pattern != "":
		rt.mux.ServeHTTP(w, r)
	case rt.lostBrowser != nil && wantsPage(r):
		rt.lostBrowser.ServeHTTP(w, r)
	default:
		writeError(w, rt.noRoute(w, r))
	}
}

func wantsPage(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html") && !strings.HasPrefix(r.URL.Path, "/api/")
}

// noRoute gives in the API's own shape what ServeMux would say in plain text.
func (rt *router) noRoute(w http.ResponseWriter, r *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := rt.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return wire.Errorf(http.StatusNotFound, wire.CodeNotFound,
			"There is no route %.200q on the admin port. The console is at /, and the other routes are /healthz, /readyz, /metrics and those under /api/v1.", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return wire.Errorf(http.StatusMethodNotAllowed, wire.CodeMethodNotAllowed, "This route takes only %s.", strings.Join(allowed, ", "))
}

// handleForOperators adds a route that is refused to viewers and to a team's token.
func (rt *router) handleForOperators(pattern string, serve handler) {
	rt.handleForTeams(pattern, config.Operator, func(w http.ResponseWriter, r *http.Request, caller config.Token) error {
		if caller.Team != "" {
			return fleetOnly(caller)
		}
		return serve(w, r, caller.Name)
	})
}

func (rt *router) handleForTeams(pattern string, needs config.Role, serve teamHandler) {
	rt.patterns = append(rt.patterns, pattern)
	rt.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		caller, err := authorize(rt.config().Admin.Tokens, r, needs)
		if err == nil {
			err = serve(w, r, caller)
		}
		if err != nil {
			writeError(w, err)
		}
	})
}

func authorize(tokens []config.Token, r *http.Request, needs config.Role) (config.Token, error) {
	token, ok := identify(tokens, r)
	switch {
	case !ok:
		return config.Token{}, wire.Errorf(http.StatusUnauthorized, "invalid_token",
			`The admin token is missing or wrong. Send it as "Authorization: Bearer TOKEN", or give it to the command line in SLUICE_TOKEN.`)
	case needs == config.Operator && token.Role != config.Operator:
		return config.Token{}, wire.Errorf(http.StatusForbidden, "operator_only", "The token %q is a viewer's. This needs an operator's.", token.Name)
	}
	return token, nil
}

func identify(tokens []config.Token, r *http.Request) (config.Token, bool) {
	if token, ok := r.Context().Value(vouchedFor{}).(config.Token); ok {
		return token, true
	}
	if len(tokens) == 0 {
		return Anonymous, true
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token, ok := TokenWith(tokens, sha256.Sum256([]byte(strings.TrimSpace(secret))))
	return token, ok && strings.EqualFold(scheme, "Bearer")
}

// TokenWith finds a token by its digest.
func TokenWith(tokens []config.Token, digest config.Digest) (config.Token, bool) {
	for _, token := range tokens {
		if token.Digest == digest {
			return token, true
		}
	}
	return config.Token{}, false
}

func writeError(w http.ResponseWriter, cause error) {
	err, ok := errors.AsType[*wire.Error](cause)
	if _, mistaken := errors.AsType[*report.RequestError](cause); mistaken || errors.Is(cause, ledger.ErrBadCursor) {
		err = badRequest("", "%v", cause)
	} else if !ok {
		err = wire.Errorf(http.StatusInternalServerError, wire.CodeInternal, "%v", cause)
	}
	if err.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(err.Status)
	fmt.Fprintf(w, "%s\n", err.Body(false))
}

func badRequest(param, format string, args ...any) *wire.Error {
	return wire.BadRequest(wire.CodeInvalidRequest, param, format, args...)
}

func writeJSON(w http.ResponseWriter, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(text, '\n')) // a caller that has left needs no error
	return nil
}
