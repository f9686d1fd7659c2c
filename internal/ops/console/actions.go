package console

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/policy"
)

type action struct {
	do func(*visit) (outcome, error)
	// offer says what a row's button would do, for a button away from the row. It is nil for an action that has a form.
	offer func(fields url.Values) string
}

func actions() map[string]action {
	return map[string]action{
		"degrade":    {do: degrade},
		"create-key": {do: createKey},
		"import":     {do: importFile},
		"end-order": {endOrder, func(f url.Values) string {
			return "End the order for " + strings.TrimSuffix(scopeIn(f).Subject(), ",")
		}},
		"drain": {drain, func(f url.Values) string {
			if f.Get("drained") == "true" {
				return "Drain " + f.Get("backend")
			}
			return "Restore " + f.Get("backend")
		}},
		"rule": {switchRule, func(f url.Values) string {
			if f.Get("enabled") == "true" {
				return "Switch on the rule " + f.Get("id")
			}
			return "Switch off the rule " + f.Get("id")
		}},
		"revoke-key": {revokeKey, func(f url.Values) string { return "Revoke the key " + f.Get("id") }},
	}
}

func scopeIn(fields url.Values) policy.Scope {
	return policy.Scope{Model: fields.Get("model"), Team: fields.Get("team"), Class: fields.Get("class")}
}

func degrade(v *visit) (outcome, error) {
	scope, level := scopeIn(v.r.PostForm), v.posted("level")
	after, err := v.api.Degrade(v.r.Context(), admin.DegradeRequest{
		Model: scope.Model, Team: scope.Team, Class: scope.Class, Level: level, For: v.posted("for"), Reason: v.posted("reason"),
	})
	result := outcome{Tone: good, Text: fmt.Sprintf("%s is set to %s.", scope.Subject(), level), Notes: v.explanations(after.Model)}
	if touches := after.Touches; touches.Share != nil {
		result.Text += fmt.Sprintf(" That touches %s of the model's requests of the last minute, and %d that wait.", percentage(*touches.Share), touches.Queued)
	}
	return result, err
}

func endOrder(v *visit) (outcome, error) {
	after, err := v.api.EndOrder(v.r.Context(), admin.EndRequest{Scope: scopeIn(v.r.PostForm), Since: v.posted("since")})
	text := fmt.Sprintf("The order that set %s to %s has ended.", after.Order.Subject(), after.Order.Level)
	return outcome{Tone: good, Text: text, Notes: v.explanations(after.Model)}, err
}

func (v *visit) explanations(m status.Model) (lines []string) {
	for _, line := range m.Explanation {
		lines = append(lines, v.explanation(line))
	}
	return lines
}

func drain(v *visit) (outcome, error) {
	after, err := v.api.Drain(v.r.Context(), v.posted("backend"), v.posted("drained") == "true", v.posted("reason"))
	switch {
	case err != nil:
		return outcome{}, err
	case !after.Drained:
		return v.restored(after), nil
	case len(after.Unserved) > 0:
		return outcome{Tone: warn, Text: fmt.Sprintf("%s is drained, which leaves no usable replica of %s.", after.Backend, strings.Join(after.Unserved, ", "))}, nil
	}
	return outcome{Tone: good, Text: fmt.Sprintf("%s gets no new requests, and has %d to finish.", after.Backend, after.InFlight)}, nil
}

// restored says whether a replica that is no longer drained does in fact get requests.
func (v *visit) restored(after status.Drained) outcome {
	result := outcome{Tone: warn, Text: after.Backend + " is no longer drained, but it is in no pool now."}
	for _, m := range v.status().Models {
		i := slices.IndexFunc(m.Backends, func(b status.Backend) bool { return b.Name == after.Backend })
		if i < 0 {
			continue
		}
		if state, feeling := health(m.Backends[i]); feeling != good {
			result = outcome{Tone: warn, Text: fmt.Sprintf("%s is no longer drained, but gets no requests for %s until it recovers: %s.", after.Backend, m.Name, state)}
			for _, problem := range m.Backends[i].Problems {
				result.Notes = append(result.Notes, sentence(problem))
			}
			break
		}
		result = outcome{Tone: good, Text: after.Backend + " is back in service."}
	}
	if len(after.Unserved) > 0 {
		result.Tone, result.Notes = warn, append(result.Notes, "There is still no usable replica of "+strings.Join(after.Unserved, ", ")+".")
	}
	return result
}

func switchRule(v *visit) (outcome, error) {
	rule, err := v.api.SwitchRule(v.r.Context(), v.posted("id"), v.posted("enabled") == "true")
	result := outcome{Tone: good, Text: fmt.Sprintf("Team %s's rule for “%s” is %s.", rule.Team, rule.Pattern, rule.State)}
	switch {
	case rule.State != string(cache.On):
	case len(rule.Models) == 0:
		result.Tone, result.Notes = warn, []string{ruleCannotAct}
	default:
		result.Notes = []string{"It acts on " + strings.Join(rule.Models, ", ") + "."}
	}
	return result, err
}

func createKey(v *visit) (outcome, error) {
	key, err := v.api.CreateKey(v.r.Context(), admin.KeyRequest{Team: v.posted("team"), Name: v.posted("name"), Expires: v.posted("expires")})
	return outcome{Tone: good, Text: fmt.Sprintf("This is team %s's new key. Copy it now: it is not shown again.", key.Team), Secret: key.Secret}, err
}

func revokeKey(v *visit) (outcome, error) {
	key, err := v.api.RevokeKey(v.r.Context(), v.posted("id"), v.posted("reason"))
	return outcome{Tone: good, Text: fmt.Sprintf("Team %s's key %s is revoked.", key.Team, key.Name)}, err
}
