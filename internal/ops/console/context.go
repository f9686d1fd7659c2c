package console

import (
	"slices"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/policy"
)

// pageContext is what a page is made from, during one request. It has no behaviour of its own.
type pageContext struct {
	cfg    *config.Config
	user   user       // who is asking
	times  localTime  // writes times in the gateway's zone
	filter filter     // the period, team and model that the URL selects
	links  links      // makes URLs that keep that selection
	data   *apiReader // reads the admin API with the user's rights
	ui     widgets    // makes tables and forms
}

// user is someone who may use the console.
type user struct {
	token config.Token
	cfg   *config.Config // as it was when their request arrived
}

// mayChange reports whether the user is an operator, and not just a viewer.
func (u user) mayChange() bool { return u.token.Role == config.Operator }

// seesFleet reports whether the user is not limited to one team.
func (u user) seesFleet() bool { return u.token.Team == "" }

func (u user) teamNames() (names []string) {
	for _, t := range u.cfg.Teams {
		if u.seesFleet() || t.Name == u.token.Team {
			names = append(names, t.Name)
		}
	}
	return names
}

func (u user) modelNames() (names []string) {
	var allowed []string
	if team := policy.TeamNamed(u.cfg.Teams, u.token.Team); team != nil {
		allowed = team.Models
	}
	for _, m := range u.cfg.Models {
		if len(allowed) == 0 || slices.Contains(allowed, m.Name) {
			names = append(names, m.Name)
		}
	}
	return names
}

// widgets makes the tables and forms of one page, with only the buttons that its user may press.
type widgets struct {
	user  user
	links links
	times localTime
	// formID is new for each drawing of a page. It tells a double click from a second, deliberate submission.
	formID string
}
