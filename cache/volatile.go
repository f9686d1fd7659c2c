package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluice-gateway/sluice/internal/config"
)

// LineState says whether a VolatileLine is a rule.
type LineState string

// The states of a line. Only one that is On is moved.
const (
	Seen      LineState = "seen"      // it has changed
	Suggested LineState = "suggested" // an earlier release suggested a rule for it
	On        LineState = "on"
	Off       LineState = "off" // an operator has switched it off, and no template is learned that moves it
)

// VolatileLine is a line of one team's system prompts that changes between requests.
type VolatileLine struct {
	ID      string  `json:"id"`
	Team    string  `json:"team"`
	Pattern Pattern `json:"pattern"`
	// Anchors identifies the templates in which the line has changed, each by the hash of
	// one of its fixed lines. The line is moved only in those templates.
	Anchors []uint64  `json:"anchors"`
	State   LineState `json:"state"`
	Since   time.Time `json:"since"`        // when it entered this state
	By      string    `json:"by,omitempty"` // who switched it, if anyone did
}

// LineID names a team's line. It leaves out the kinds of slot, since an id can look like a number.
func LineID(team string, p Pattern) string {
	name := team + "\x00" + strings.Join(p.Fixed, "\x00")
	if p.Slots[0] == SlotText {
		name += "\x00\x00"
	}
	digest := sha256.Sum256([]byte(name))
	return hex.EncodeToString(digest[:5])
}

func (v *VolatileLine) isRule() bool { return v.State == On || v.State == Off }

// ActsUnder reports whether the line is moved, while it is On, in prompts that have these settings.
func (v *VolatileLine) ActsUnder(s config.Standardize) bool {
	return s.Mode == config.StandardizeAuto && s.Holdout.Value < 1 && !v.HasRuleIn(s)
}

// HasRuleIn reports whether one of the configuration's own rules matches the line. Those come before learned rules.
func (v *VolatileLine) HasRuleIn(s config.Standardize) bool {
	return s.Mode != config.StandardizeOff && slices.ContainsFunc(s.Rules, func(rule config.Rule) bool {
		return rule.Match.String() == v.Pattern.Regexp() || rule.Match.MatchString(v.Pattern.example())
	})
}

// A model trusts the system role more than a user's turn. So a learned line goes to the
// end of the conversation only if it plainly says nothing of who is asking or what they may do.
var (
	// rightsWords and identityWords are found anywhere in a word.
	rightsWords = []string{
		"auth", "verif", "permi", "privileg", "access", "allow", "grant", "entitle", "admin", "role", "scope", "clearance",
		"expir", "valid", "until", "licen", "subscri", "trial", "limit", "quota", "credit", "balance", "signed", "logged", "login",
	}
	identityWords = []string{
		"user", "customer", "client", "account", "tenant", "member", "employee", "patient", "owner", "caller",
		"org", "team", "group", "mail", "name", "phone", "ident", "session", "key", "tier", "plan",
	}
	// passingWords label a number or an id that belongs to one call.
	passingWords = []string{
		"request", "req", "trace", "span", "correlation", "nonce", "message", "turn", "step", "iteration", "attempt", "run",
		"time", "timestamp", "clock", "epoch", "date", "now", "elapsed", "seed", "count", "counter",
	}
)

// keepsRole reports whether the line must stay in the system text, at its end, when it moves.
func (v *VolatileLine) keepsRole() bool {
	label := strings.ToLower(strings.Join(v.Pattern.Fixed, " "))
	mentions := func(word string) bool { return strings.Contains(label, word) }
	switch {
	case slices.ContainsFunc(rightsWords, mentions):
		return true
	case !slices.ContainsFunc(v.Pattern.Slots, func(slot Slot) bool { return slot != SlotTime }):
		return false
	case slices.ContainsFunc(identityWords, mentions):
		return true
	case v.By != "":
		return false // an operator has read the line and switched it on
	}
	for word := range strings.FieldsFuncSeq(label, func(r rune) bool { return !unicode.IsLetter(r) }) {
		if slices.Contains(passingWords, strings.TrimSuffix(word, "id")) {
			return false
		}
	}
	return true
}
