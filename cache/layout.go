package cache

// Layout is how a model's chat template renders a prompt. The zero Layout assumes the
// least: that tools follow the system text, and that a later system message is not safe to send.
type Layout struct {
	// ToolsFirst is set if the tools are rendered before the system text.
	ToolsFirst bool
	// SystemInPlace is set if a system message after the first is rendered where it stands, and after the tools.
	SystemInPlace bool
}
