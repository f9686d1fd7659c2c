package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Template is a prompt that requests name, in one or more versions.
type Template struct {
	Name     string
	Versions map[string]*TemplateVersion
	Default  string   // the version of a request that names none
	Teams    []string // the teams that may use it; empty allows all
}

// TemplateVersion is fixed text, and the text that varies from one request to the next.
type TemplateVersion struct {
	Text string
	// Context is the varying text, cut at its variables: Variables[i] goes between Context[i] and Context[i+1].
	Context   []string
	Variables []string
	Defaults  map[string]string
	// InSystem puts the context after the fixed text, and not at the end of the conversation.
	InSystem bool
}

func readTemplates(v value, teams []*Team) map[string]*Template {
	teamNames := nameIndex{}
	for _, team := range teams {
		teamNames[team.Name] = team.Name
	}
	var templates map[string]*Template
	if v.given() {
		templates = map[string]*Template{}
	}
	for _, e := range v.entries() {
		if strings.Contains(e.name, "@") {
			e.errorf("has an @, which parts name from version in records; list the versions under versions")
		}
		s := e.section()
		t := &Template{Name: e.name, Versions: map[string]*TemplateVersion{}}
		readAllowed(s.key("teams"), &t.Teams, teamNames, "team", "every team")
		t.readVersions(s)
		templates[t.Name] = t
	}
	return templates
}

func (t *Template) readVersions(s *section) {
	const remedy = `add one, such as versions: {1: {text: "You are a support agent."}}`
	v := s.require("versions", remedy)
	if v.empty() {
		v.errorf("is empty; %s", remedy)
	}
	for _, e := range v.entries() {
		t.Versions[e.name], t.Default = readTemplateVersion(e.section()), e.name
	}
	// Adding a version must not change what running applications get.
	names := slices.Sorted(maps.Keys(t.Versions))
	chosen := s.key("default")
	if len(names) > 1 {
		chosen = s.require("default", "name the version for requests that give none: "+oneOf(names))
	}
	if chosen.name(&t.Default) && t.Versions[t.Default] == nil {
		chosen.errorf("is not one of the versions; %s", suggest(t.Default, names))
	}
}

func readTemplateVersion(s *section) *TemplateVersion {
	version := &TemplateVersion{Defaults: map[string]string{}}
	text, file := s.key("text"), s.key("file")
	var written string
	switch {
	case text.given() && file.given():
		file.errorf("is given beside text; keep one of them")
	case file.given():
		text = file
		if file.fileText(&written) && strings.TrimSpace(written) == "" {
			file.errorf("names an empty file; put the template's fixed text in it")
		}
	default:
		s.require("text", "add the fixed text, or a file that holds it").prose(&written)
	}
	if pieces, names := splitVariables(text, strings.TrimSpace(written)); len(names) > 0 {
		text.errorf(`has the variable {{%s}}, and a cache loses all that follows one; move that line to context, or write \{{ for the braces`, names[0])
	} else {
		version.Text = pieces[0]
	}

	context := s.key("context")
	if context.prose(&written) {
		version.Context, version.Variables = splitVariables(context, written)
	}
	var place string
	choose(s.key("context_in"), &place, "end", "system")
	version.InSystem = place == "system"

	for _, e := range s.key("defaults").entries() {
		if !slices.Contains(version.Variables, e.name) {
			e.errorf("is not a variable of the context; write {{%s}} there, or remove it", e.name)
		}
		var fallback string
		if !e.is(null) && (!e.is(scalar) || e.node.text != "") {
			e.prose(&fallback)
		}
		version.Defaults[e.name] = fallback
	}
	return version
}

// placeholder matches the escape \{{, a well-formed {{name}}, or any other {{.
var placeholder = regexp.MustCompile(`\\\{\{|\{\{(?: *([\pL_][\pL\pN_.-]*) *\}\})?`)

// splitVariables cuts text at its variables, and so gives one piece more than names.
func splitVariables(at value, text string) (pieces, names []string) {
	var piece strings.Builder
	done := 0
	for _, m := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		piece.WriteString(text[done:m[0]])
		done = m[1]
		switch {
		case text[m[0]] == '\\':
			piece.WriteString("{{")
		case m[2] < 0:
			at.errorf(`has a malformed variable in line %d of its text; write {{name}}, or \{{ for the braces`, strings.Count(text[:m[0]], "\n")+1)
		default:
			pieces, names = append(pieces, piece.String()), append(names, text[m[2]:m[3]])
			piece.Reset()
		}
	}
	return append(pieces, piece.String()+text[done:]), names
}
