package cache

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// Render returns the request's body with the template that it names in place,
// and the template's name@version. The request must then be scanned again. An
// error has the code wire.CodeTemplateNotFound if the team has no such template.
func Render(r *wire.Request, templates map[string]*config.Template, team string, limit int) (body []byte, name string, err *wire.Error) {
	call, err := r.TemplateCall()
	template := templates[call.ID]
	if call.ID != "" && (template == nil || len(template.Teams) > 0 && !slices.Contains(template.Teams, team)) {
		return nil, "", wire.BadRequest(wire.CodeTemplateNotFound, "prompt.id",
			"Your team has no template %.100q. Ask the gateway's operator to register it.", call.ID)
	} else if err != nil {
		return nil, "", err
	}
	call.Version = cmp.Or(call.Version, template.Default)
	version := template.Versions[call.Version]
	if version == nil {
		return nil, "", wire.BadRequest(wire.CodeInvalidRequest, "prompt.version", "The template %q has no version %.100q. Its versions are: %s.",
			call.ID, call.Version, strings.Join(slices.Sorted(maps.Keys(template.Versions)), ", "))
	}
	name = call.ID + "@" + call.Version
	if err := checkVariables(call, template, name); err != nil {
		return nil, name, err
	}

	var context strings.Builder
	for i, piece := range version.Context {
		if context.WriteString(piece); i < len(version.Variables) {
			context.WriteString(valueOf(call, version, version.Variables[i]))
		}
		if context.Len() > limit {
			return nil, name, wire.Errorf(http.StatusRequestEntityTooLarge, wire.CodeTooLarge, "The template %s is too long with these variables. Send shorter ones.", name)
		}
	}
	fixed, varying := version.Text, context.String()
	if version.InSystem && varying != "" {
		fixed, varying = fixed+"\n\n"+varying, ""
	}
	body, err = r.Rendered(escape(fixed), escape(varying))
	return body, name, err
}

func valueOf(call wire.TemplateCall, version *config.TemplateVersion, variable string) string {
	if value, given := call.Variables[variable]; given {
		return value
	}
	return version.Defaults[variable]
}

// checkVariables lets through one that only another version has, so that a
// change of the default version breaks no client.
func checkVariables(call wire.TemplateCall, template *config.Template, name string) *wire.Error {
	version := template.Versions[call.Version]
	var missing []string
	for _, variable := range version.Variables {
		_, given := call.Variables[variable]
		if _, optional := version.Defaults[variable]; !given && !optional && !slices.Contains(missing, `"`+variable+`"`) {
			missing = append(missing, `"`+variable+`"`)
		}
	}
	if len(missing) > 0 {
		return wire.BadRequest(wire.CodeInvalidRequest, "prompt.variables."+strings.Trim(missing[0], `"`),
			`The template %s needs a value for %s. Add it to "prompt.variables".`, name, strings.Join(missing, " and "))
	}
	versions := slices.Collect(maps.Values(template.Versions))
	for _, variable := range slices.Sorted(maps.Keys(call.Variables)) {
		if !slices.ContainsFunc(versions, func(v *config.TemplateVersion) bool { return slices.Contains(v.Variables, variable) }) {
			return wire.BadRequest(wire.CodeInvalidRequest, "prompt.variables",
				"The template %s has no variable %.100q, so the model would never see it. Leave it out, or check its spelling.", name, variable)
		}
	}
	return nil
}
