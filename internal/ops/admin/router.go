package admin

import (
	"crypto/sha256"
	"net/http"
	"strings"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// handler serves a route that is for the whole fleet. Its last argument is the name of the caller's token.
type handler func(w http.ResponseWriter, r *http.Request, who string) error

// teamHandler serves a route that a team's token may use too. It must show and change only what is that team's.
type teamHandler func(w http.ResponseWriter, r *http.Request, caller config.Token) error

// router puts each route behind the admin tokens.
type router struct {
	mux    *http.ServeMux
	config func() *config.Config
	// patterns lists the routes that need a token, so that a test can try each one.
	patterns []string
	// notFoundPage answers a browser that asks for a page that is not there. It may be nil.
	notFoundPage http.Handler
}

func (rt *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch _, pattern := rt.mux.Handler(r); {
	case pattern != "":
		rt.mux.ServeHTTP(w, r)
	case rt.notFoundPage != nil && wantsPage(r):
		rt.notFoundPage.ServeHTTP(w, r)
	default:
		writeError(w, rt.noRoute(w, r))
	}
}

func wantsPage(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html") && !strings.HasPrefix(r.URL.Path, "/api/")
}

// noRoute returns a 404 or a 405 as one of the API's JSON errors. ServeMux would write them as plain text.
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
			return errNeedsFleetToken(caller)
		}
		return serve(w, r, caller.Name)
	})
}

// handleForTeams adds a route that any token with the role may use, including one that is limited to a team.
func (rt *router) handleForTeams(pattern string, role config.Role, serve teamHandler) {
	rt.patterns = append(rt.patterns, pattern)
	rt.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		caller, err := authorize(rt.config().Admin.Tokens, r, role)
		if err == nil {
			err = serve(w, r, caller)
		}
		if err != nil {
			writeError(w, err)
		}
	})
}

// checkedTokenKey is the context key for a token that has been checked already. See [API.As].
type checkedTokenKey struct{}

// Anonymous is the token of every caller when the configuration has no admin tokens.
var Anonymous = config.Token{Name: "anonymous", Role: config.Operator}

func authorize(tokens []config.Token, r *http.Request, role config.Role) (config.Token, error) {
	token, ok := identify(tokens, r)
	switch {
	case !ok:
		return config.Token{}, wire.Errorf(http.StatusUnauthorized, "invalid_token",
			`The admin token is missing or wrong. Send it as "Authorization: Bearer TOKEN", or give it to the command line in SLUICE_TOKEN.`)
	case role == config.Operator && token.Role != config.Operator:
		return config.Token{}, wire.Errorf(http.StatusForbidden, "operator_only", "The token %q is a viewer's. This needs an operator's.", token.Name)
	}
	return token, nil
}

func identify(tokens []config.Token, r *http.Request) (config.Token, bool) {
	if token, ok := r.Context().Value(checkedTokenKey{}).(config.Token); ok {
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
