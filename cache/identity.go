package cache

import (
	"slices"
	"strings"
	"unicode"
)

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
		return false // an operator has read it
	}
	for word := range strings.FieldsFuncSeq(label, func(r rune) bool { return !unicode.IsLetter(r) }) {
		if slices.Contains(passingWords, strings.TrimSuffix(word, "id")) {
			return false
		}
	}
	return true
}
