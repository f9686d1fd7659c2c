package diagnose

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

// MendedByStandardizing reports whether the cause is one that standardising removes, and so is expected in a holdout.
func (c Cause) MendedByStandardizing() bool {
	return c == Volatile || c == ToolOrder || c == SchemaOrder
}
