package console

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
)

const (
	sessionLifetime = 12 * time.Hour
	maxSessions     = 10_000
)

// sessions records who has signed in. The cookie holds a random id, and never the token. A session ends as soon as
// its token is removed from the configuration.
type sessions struct {
	clock  clock.Clock
	cookie string
	byID   *lru.Cache[string, session]
}

type session struct {
	token   config.Digest
	expires time.Time
}

func newSessions(cfg *config.Config, clock clock.Clock) *sessions {
	// Browsers share cookies between the ports of a host, where other gateways may run, so each gateway names its
	// own.
	own := sha256.Sum256([]byte(cfg.Name + " " + cfg.Admin.Listen))
	byID, _ := lru.New[string, session](maxSessions) // fails only for a size below 1
	return &sessions{clock: clock, cookie: fmt.Sprintf("sluice_%x", own[:4]), byID: byID}
}

func (s *sessions) tokenOf(r *http.Request, tokens []config.Token) (config.Token, bool) {
	if len(tokens) == 0 {
		return admin.Anonymous, true
	}
	cookie, err := r.Cookie(s.cookie)
	if err != nil {
		return config.Token{}, false
	}
	found, ok := s.byID.Get(cookie.Value)
	if !ok || s.clock.Now().After(found.expires) {
		return config.Token{}, false
	}
	return admin.TokenWith(tokens, found.token)
}

func (s *sessions) setCookie(w http.ResponseWriter, r *http.Request, id string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: s.cookie, Value: id, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

func (s *server) signedIn(serve func(http.ResponseWriter, *http.Request, user)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cfg := s.config()
		token, ok := s.sessions.tokenOf(r, cfg.Admin.Tokens)
		if ok {
			serve(w, r, user{token, cfg})
			return
		}
		to := "/sign-in"
		if r.Method == http.MethodPost {
			to += "?interrupted=true&next=" + url.QueryEscape(s.interrupt(w, r))
		} else if r.URL.RequestURI() != "/" {
			to += "?next=" + url.QueryEscape(r.URL.RequestURI())
		}
		http.Redirect(w, r, to, http.StatusSeeOther)
	})
}

type signInPage struct {
	Next, Problem string
	Interrupted   bool
}

func (s *server) askForToken(w http.ResponseWriter, r *http.Request) {
	next := localPath(r.URL.Query().Get("next"))
	if _, ok := s.sessions.tokenOf(r, s.config().Admin.Tokens); ok {
		http.Redirect(w, r, next, http.StatusSeeOther)
		return
	}
	render(w, http.StatusOK, "sign-in", signInPage{Next: next, Interrupted: r.URL.Query().Has("interrupted")})
}

func (s *server) signIn(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	next, digest := localPath(r.PostFormValue("next")), sha256.Sum256([]byte(strings.TrimSpace(r.PostFormValue("token"))))
	if _, ok := admin.TokenWith(s.config().Admin.Tokens, digest); !ok {
		render(w, http.StatusUnauthorized, "sign-in", signInPage{Next: next, Problem: "That is not one of this gateway's admin tokens. An application's API key won't do."})
		return
	}
	id := rand.Text()
	s.sessions.byID.Add(id, session{digest, s.clock.Now().Add(sessionLifetime)})
	s.sessions.setCookie(w, r, id, sessionLifetime)
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func (s *server) signOut(w http.ResponseWriter, r *http.Request) {
	if cookie, err := r.Cookie(s.sessions.cookie); err == nil {
		s.sessions.byID.Remove(cookie.Value)
	}
	s.sessions.setCookie(w, r, "", -time.Second)
	http.Redirect(w, r, "/sign-in", http.StatusSeeOther)
}
