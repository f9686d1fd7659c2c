package engine

import "github.com/sluice-gateway/sluice/cache"

// ChatTemplate is what a TemplateProbe has found out about a model's chat template.
type ChatTemplate struct {
	Tools       ToolPlace
	LaterSystem LaterSystem
	// Unknown says why the engine could not be asked. If it is set, the other fields are empty.
	Unknown string
}

// ToolPlace is where a chat template renders the tools.
type ToolPlace string

// The tools' places are given in relation to the leading system text.
const (
	ToolsFirst   ToolPlace = "before_system"
	ToolsLast    ToolPlace = "after_system"
	ToolsOmitted ToolPlace = "omitted"
)

// LaterSystem is what a chat template does with a system message after the first.
type LaterSystem string

// Only a template that is SystemInPlace is sent system messages of the gateway's making.
const (
	SystemInPlace     LaterSystem = "in_place"
	SystemBeforeTools LaterSystem = "before_tools"
	SystemAsUser      LaterSystem = "as_user"
	SystemHoisted     LaterSystem = "hoisted"
	SystemDropped     LaterSystem = "dropped"
	SystemRefused     LaterSystem = "refused"
)

// Layout returns what may be assumed of the template in rewriting a prompt.
func (t ChatTemplate) Layout() cache.Layout {
	return cache.Layout{ToolsFirst: t.Tools == ToolsFirst, SystemInPlace: t.LaterSystem == SystemInPlace}
}

// String says what was found, as a clause about the backend.
func (t ChatTemplate) String() string {
	if t.Unknown != "" {
		return "its chat template is not known, as " + t.Unknown
	}
	tools := map[ToolPlace]string{
		ToolsFirst:   "puts tools before the system text",
		ToolsLast:    "puts tools after the system text",
		ToolsOmitted: "leaves tools out",
	}[t.Tools]
	system := map[LaterSystem]string{
		SystemInPlace:     "keeps a later system message in place",
		SystemBeforeTools: "puts a later system message before the tools",
		SystemAsUser:      "turns a later system message into a user's",
		SystemHoisted:     "hoists a later system message",
		SystemDropped:     "drops a later system message",
		SystemRefused:     "refuses a later system message",
	}[t.LaterSystem]
	return "its chat template " + tools + ", and " + system
}
