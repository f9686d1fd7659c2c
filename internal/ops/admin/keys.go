package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ops/status"
)

const longestKeyName = 100

// KeyControls manage teams' API keys.
type KeyControls interface {
	Keys() ([]status.Key, error)
	CreateKey(ctx context.Context, team, name string, expires time.Time, by string) (status.Key, error)
	RevokeKey(ctx context.Context, idOrName, reason, by string) (status.Key, error)
}

// KeyRequest is the body of POST /api/v1/keys.
type KeyRequest struct {
	Team    string `json:"team"`
	Name    string `json:"name,omitempty"`
	Expires string `json:"expires,omitempty"` // a duration, a date or a time
}

type keyRoutes struct{ process Process }

func (k keyRoutes) addTo(routes *router) {
	routes.handleForTeams("GET /api/v1/keys", config.Viewer, k.list)
	routes.handleForTeams("POST /api/v1/keys", config.Operator, k.create)
	routes.handleForTeams("DELETE /api/v1/keys/{id}", config.Operator, k.revoke)
}

func (k keyRoutes) list(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	params, err := teamParameters(r, caller)
	if err != nil {
		return err
	}
	controls, err := k.process.Controls()
	if err != nil {
		return err
	}
	keys, err := controls.Keys()
	if err != nil {
		return err
	}
	if team := params.Get("team"); team != "" {
		keys = slices.DeleteFunc(keys, func(key status.Key) bool { return key.Team != team })
	}
	return writeJSON(w, List[status.Key]{keys})
}

func (k keyRoutes) create(w http.ResponseWriter, r *http.Request, caller config.Token) error {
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
	case len(name) > longestKeyName || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return badRequest("name", "A key's name is printable text of up to %d bytes.", longestKeyName)
	}
	expires, err := parseExpiry(request.Expires, time.Now(), k.process.Config().Timezone)
	if err != nil {
		return err
	}
	controls, err := k.process.Controls()
	if err != nil {
		return err
	}
	key, err := controls.CreateKey(r.Context(), team, name, expires, caller.Name)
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

func (k keyRoutes) revoke(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	params, err := parameters(r, "reason")
	if err != nil {
		return err
	}
	controls, err := k.process.Controls()
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	if caller.Team != "" {
		if id, err = teamKeyID(controls, caller.Team, id); err != nil {
			return err
		}
	}
	key, err := controls.RevokeKey(r.Context(), id, params.Get("reason"), caller.Name)
	if err != nil {
		return err
	}
	return writeJSON(w, key)
}

// Keys returns a team's keys, or everyone's.
func (c *Client) Keys(ctx context.Context, team string) (List[status.Key], error) {
	return call[List[status.Key]](ctx, c, http.MethodGet, "/api/v1/keys?team="+url.QueryEscape(team), nil)
}

// CreateKey makes a key, and returns it with its secret.
func (c *Client) CreateKey(ctx context.Context, request KeyRequest) (status.Key, error) {
	body, _ := json.Marshal(request) // strings always encode
	return call[status.Key](ctx, c, http.MethodPost, "/api/v1/keys", body)
}

// RevokeKey stops a key from working, and returns its new state.
func (c *Client) RevokeKey(ctx context.Context, idOrName, reason string) (status.Key, error) {
	return call[status.Key](ctx, c, http.MethodDelete, "/api/v1/keys/"+url.PathEscape(idOrName)+"?reason="+url.QueryEscape(reason), nil)
}
