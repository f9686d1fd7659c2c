package diagnose

import "strings"

// Cause is why a prompt missed the cache. The empty Cause means that all that could hit did.
type Cause string

// The causes.
const (
	NewPrompt        Cause = "new_prompt"
	ToolOrder        Cause = "tool_order"
	ToolsChanged     Cause = "tools_changed"
	SchemaOrder      Cause = "schema_order"
	Volatile         Cause = "volatile_line"
	SystemChanged    Cause = "system_changed"
	HistoryRewritten Cause = "history_rewritten"
	Evicted          Cause = "evicted"
	RoutedAway       Cause = "routed_away"
	ModelSwitched    Cause = "model_switched"
	TooShort         Cause = "too_short"
	Unknown          Cause = "unknown"
)

// Causes returns every cause.
func Causes() []Cause {
	return []Cause{
		NewPrompt, ToolOrder, ToolsChanged, SchemaOrder, Volatile, SystemChanged, HistoryRewritten, Evicted, RoutedAway, ModelSwitched, TooShort, Unknown,
	}
}

// The saved reports of format 1 fix the wording for NewPrompt, SystemChanged, TooShort and Unknown.
// Where a learned template would help, a report names it in place of these.
var suggestions = map[Cause]string{
	NewPrompt: "Nothing like it came before, so nothing was lost. Put the text that prompts share first.",
	ToolOrder: "Turn standardising on, which sorts the tools. A list that has cache_control can't be sorted, " +
		"so there the team's application would have to keep one order.",
	ToolsChanged: "Sluice learns a template for tools that come and go around a fixed set, or that have a value in a description: see sluice rules. " +
		"For other changes, the team's application would have to send the same tools each time.",
	SchemaOrder: "Turn standardising on, which orders each schema's keys. If it is the properties that move, add sort_properties: true.",
	Volatile: "A value changes ahead of fixed text. Sluice learns a template that moves it from a few such prompts: see sluice rules. " +
		"If none appears, the team's application would have to put the value last.",
	SystemChanged: "Keep the system prompt and the template's arguments fixed, and put what varies in the last message.",
	HistoryRewritten: "Where an early message has a changing value, Sluice learns a template that moves it: see sluice rules. " +
		"Otherwise the team's application would have to trim or summarise less often, unless it is the model's trim setting that cuts the history.",
	Evicted:       "The replica had dropped the prefix, or restarted. Add replicas or KV memory.",
	RoutedAway:    "The replica that held the prefix was busy or down. Add replicas if this is common.",
	ModelSwitched: "Downshifting costs a miss each way, so add replicas if it is common. Otherwise it is the team's application that changes models.",
	TooShort:      "The prompt is shorter than the engine caches. There is nothing to gain.",
	Unknown:       "The backend does not report cached tokens, or keeps the prompt itself. sluice check --probe names the flag that turns reporting on.",
}

// Suggestion says what to do about a cause.
func (c Cause) Suggestion() string { return suggestions[c] }

// SuggestRules says what to do with the rules that cache.Pattern.Rule gives.
func SuggestRules(rules []string) string {
	pasted := strings.Join(rules, ", ")
	if len(rules) > 1 {
		pasted = "[" + pasted + "]"
	}
	return "Add to standardize.rules: " + pasted
}

// MendedByStandardizing reports whether the cause is one that standardising removes, and so is expected in a holdout.
func (c Cause) MendedByStandardizing() bool {
	return c == Volatile || c == ToolOrder || c == SchemaOrder
}
