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

var suggestions = map[Cause]string{
	NewPrompt:        "Nothing like it came before, so nothing was lost. Put the text that prompts share first.",
	ToolOrder:        "Send the tools in one order, or turn standardising on. It can't sort a list that has cache_control.",
	ToolsChanged:     "Send the same tools on every call, and narrow the choice with tool_choice.",
	SchemaOrder:      "Write each schema's keys in one order, or turn standardising on. If it is the properties that move, add sort_properties: true.",
	Volatile:         "A time, number or id changes ahead of fixed text. Put it last, or on a short line of the system prompt that a rule or mode: auto can move.",
	SystemChanged:    "Keep the system prompt and the template's arguments fixed, and put what varies in the last message.",
	HistoryRewritten: "Only append to a conversation. Trim or summarise it rarely, and by a lot each time.",
	Evicted:          "The replica had dropped the prefix, or restarted. Add replicas or KV memory.",
	RoutedAway:       "The replica that held the prefix was busy or down. Add replicas if this is common.",
	ModelSwitched:    "Keep a conversation on one model. Downshifting costs a miss each way.",
	TooShort:         "The prompt is shorter than the engine caches. There is nothing to gain.",
	Unknown:          "The backend does not report cached tokens, or keeps the prompt itself. sluice check --probe names the flag that turns reporting on.",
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
