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

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
)

const (
	sessionLife  = 12 * time.Hour
	mostSessions = 10_000
)

// sessions are who has signed in. A cookie holds a random name and never the
// token, and a session lasts only while its token is in the configuration.
type sessions struct {
	cookie string
	byID   *lru.Cache[string, session]
}

type session struct {
	token   config.Digest
	expires time.Time
}

func newSessions(cfg *config.Config) *sessions {
	// Browsers share cookies between a host's ports, where there may be other gateways.
	own := sha256.Sum256([]byte(cfg.Name + " " + cfg.Admin.Listen))
	byID, _ := lru.New[string, session](mostSessions) // fails only for a size below 1
	return &sessions{cookie: fmt.Sprintf("sluice_%x", own[:4]), byID: byID}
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
	if !ok || time.Now().After(found.expires) {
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

func (c *console) signedIn(serve func(*visit)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cfg := c.config()
		token, ok := c.sessions.tokenOf(r, cfg.Admin.Tokens)
		if ok {
			serve(c.newVisit(w, r, cfg, token))
			return
		}
		to := "/sign-in"
		if r.Method == http.MethodPost {
			to += "?interrupted=true&next=" + url.QueryEscape(c.interrupt(w, r))
		} else if r.URL.RequestURI() != "/" {
			to += "?next=" + url.QueryEscape(r.URL.RequestURI())
		}
		http.Redirect(w, r, to, http.StatusSeeOther)
	})
}

type signInPage struct {
	Next, Mistake string
	Interrupted   bool
}

func (c *console) askForToken(w http.ResponseWriter, r *http.Request) {
	next := localPath(r.URL.Query().Get("next"))
	if _, ok := c.sessions.tokenOf(r, c.config().Admin.Tokens); ok {
		http.Redirect(w, r, next, http.StatusSeeOther)
		return
	}
	render(w, http.StatusOK, "sign-in", signInPage{Next: next, Interrupted: r.URL.Query().Has("interrupted")})
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, largestForm)
	next, digest := localPath(r.PostFormValue("next")), sha256.Sum256([]byte(strings.TrimSpace(r.PostFormValue("token"))))
	if _, ok := admin.TokenWith(c.config().Admin.Tokens, digest); !ok {
		render(w, http.StatusUnauthorized, "sign-in", signInPage{Next: next, Mistake: "That is not one of this gateway's admin tokens. An application's API key won't do."})
		return
	}
	id := rand.Text()
	c.sessions.byID.Add(id, session{digest, time.Now().Add(sessionLife)})
	c.sessions.setCookie(w, r, id, sessionLife)
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func (c *console) signOut(w http.ResponseWriter, r *http.Request) {
	if cookie, err := r.Cookie(c.sessions.cookie); err == nil {
		c.sessions.byID.Remove(cookie.Value)
	}
	c.sessions.setCookie(w, r, "", -time.Second)
	http.Redirect(w, r, "/sign-in", http.StatusSeeOther)
}

// localPath returns a place to go next, which a link must not be able to put on another site.
func localPath(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "" || u.Host != "" || !strings.HasPrefix(u.Path, "/") || strings.HasPrefix(u.Path, "//") || strings.Contains(u.Path, `\`) {
		return "/"
	}
	return u.String()
}
