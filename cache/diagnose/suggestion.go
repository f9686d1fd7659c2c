package diagnose

import "strings"

// An operator may not have written the application, so no suggestion here asks for a prompt to be changed.
var suggestions = map[Cause]string{
	NewPrompt: "Nothing like it came before, so nothing was lost.",
	ToolOrder: "Turn standardising on, which sorts the tools. If it is on, the list has cache_control and can't be sorted, so no setting helps.",
	ToolsChanged: "Sluice learns a template for tools that come and go around a fixed set, or that have a value in a description: see sluice rules. " +
		"No setting prevents the misses from other changes.",
	SchemaOrder: "Turn standardising on, which orders each schema's keys. If it is the properties that move, add sort_properties: true.",
	Volatile: "A value changes ahead of fixed text. Sluice learns a template that moves it from a few such prompts: see sluice rules. " +
		"If none appears, give two of the requests to sluice explain, which shows the value and any rule that would move it.",
	SystemChanged: "Where only data changes, Sluice learns a template that moves it from a few such prompts: see sluice rules. " +
		"Changed instructions are never moved, so no setting prevents those misses.",
	HistoryRewritten: "Where an early message has a changing value, Sluice learns a template that moves it: see sluice rules. " +
		"If the model's trim setting cuts the history, loosen it. No setting prevents the misses when an application cuts its own.",
	Evicted:       "The replica had dropped the prefix, or restarted. Add replicas or KV memory.",
	RoutedAway:    "The replica that held the prefix was busy or down. Add replicas if this is common.",
	ModelSwitched: "Downshifting costs a miss each way, so add replicas if it is common. Otherwise it is the team's application that changes models.",
	TooShort:      "The prompt is shorter than the engine caches. There is nothing to gain.",
	Unknown:       "The backend does not report cached tokens, or keeps the prompt itself. sluice check --probe names the flag that turns reporting on.",
}

// unexamined is for a record with no finding, which a gateway that did not look for templates has
// written. Nothing is known of what a template could have done, so only the general remedy is left.
var unexamined = map[Cause]string{
	NewPrompt:     "Nothing like it came before, so nothing was lost. Put the text that prompts share first.",
	SystemChanged: "Keep the system prompt and the template's arguments fixed, and put what varies in the last message.",
}

// Suggestion says what to do about a miss, leaving aside any template or rule for its Line.
func (m Miss) Suggestion() string {
	switch {
	case m.Line == "" && m.Cause.hasFinding():
		return unexamined[m.Cause]
	case m.Line == ChatArguments:
		return "Nothing to do: the requests differ in an argument of the chat template, such as reasoning_effort, and the engine caches each setting separately."
	case m.Line == NotStandardized && m.Cause == SystemChanged:
		return "Turn standardising on, so that Sluice can learn a template for these prompts. If it is on, they are in the holdout or their client has turned it off."
	}
	return suggestions[m.Cause]
}

// SuggestRules says what to do with the rules that cache.Pattern.Rule gives.
func SuggestRules(rules []string) string {
	pasted := strings.Join(rules, ", ")
	if len(rules) > 1 {
		pasted = "[" + pasted + "]"
	}
	return "Add to standardize.rules: " + pasted
}
