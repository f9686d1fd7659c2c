package admin

import (
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ops/status"
)

const maxKeyNameBytes = 100

// KeyRequest is the body of POST /api/v1/keys.
type KeyRequest struct {
	Team    string `json:"team"`
	Name    string `json:"name,omitempty"`
	Expires string `json:"expires,omitempty"` // a duration, a date or a time
}

// keyRoutes list, create and revoke teams' API keys.
type keyRoutes struct {
	process Process
	clock   clock.Clock
}

func (h keyRoutes) addTo(routes *router) {
	routes.handleForTeams("GET /api/v1/keys", config.Viewer, h.list)
	routes.handleForTeams("POST /api/v1/keys", config.Operator, h.create)
	routes.handleForTeams("DELETE /api/v1/keys/{id}", config.Operator, h.revoke)
}

func (h keyRoutes) list(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	params, err := teamParameters(r, caller)
	if err != nil {
		return err
	}
	controls, err := h.process.Controls()
	if err != nil {
		return err
	}
	keys, err := controls.Keys.List()
	if err != nil {
		return err
	}
	if team := params.Get("team"); team != "" {
		keys = slices.DeleteFunc(keys, func(key status.Key) bool { return key.Team != team })
	}
	return writeJSON(w, List[status.Key]{keys})
}

func (h keyRoutes) create(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	var request KeyRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	team, err := teamFor(caller, request.Team)
	if err != nil {
		return err
	}
	name := strings.TrimSpace(request.Name)
	switch {
	case team == "":
		return badRequest("team", `The body needs "team", the name of the team that the key is for.`)
	case len(name) > maxKeyNameBytes || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return badRequest("name", "A key's name is printable text of up to %d bytes.", maxKeyNameBytes)
	}
	expires, err := parseExpiry(request.Expires, h.clock.Now(), h.process.Config().Timezone)
	if err != nil {
		return err
	}
	controls, err := h.process.Controls()
	if err != nil {
		return err
	}
	key, err := controls.Keys.Create(r.Context(), team, name, expires, caller.Name)
	if err != nil {
		return err
	}
	w.Header().Set("Cache-Control", "no-store")
	return writeJSON(w, key)
}

// parseExpiry returns the zero time for empty text.
func parseExpiry(text string, now time.Time, zone *time.Location) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	expires, timeErr := report.ParseTime(text, zone)
	if length, err := config.ParseDuration(text); err == nil {
		expires = now.Add(length).Truncate(time.Millisecond)
	} else if timeErr != nil {
		return time.Time{}, badRequest("expires", "%.50q is no expiry. Write a length of time such as 90d, a date, or an RFC 3339 time.", text)
	}
	if !expires.After(now) {
		return time.Time{}, badRequest("expires", "%.50q is not in the future, so the key would never work.", text)
	}
	return expires.UTC(), nil
}

func (h keyRoutes) revoke(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	params, err := parameters(r, "reason")
	if err != nil {
		return err
	}
	controls, err := h.process.Controls()
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	if caller.Team != "" {
		if id, err = teamKeyID(controls.Keys, caller.Team, id); err != nil {
			return err
		}
	}
	key, err := controls.Keys.Revoke(r.Context(), id, params.Get("reason"), caller.Name)
	if err != nil {
		return err
	}
	return writeJSON(w, key)
}
