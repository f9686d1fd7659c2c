package audit

import "slices"

// Traffic is some of the gateway's requests. An empty field stands for all.
type Traffic struct {
	Model, Team, Class string
	// TeamModels are the only models that Team may use, or empty if it may use any.
	TeamModels []string
	// Confined is set for a reader who may know only about Team, and about the levels of its models.
	Confined bool
}

// AppliesTo reports whether an entry is about some traffic, or about more that includes it.
func (e *Entry) AppliesTo(t Traffic) bool {
	differs := func(wanted, named string) bool { return wanted != "" && named != "" && wanted != named }
	switch {
	case t.Model == "" && t.Team == "" && t.Class == "":
		return true
	case differs(t.Model, e.Model) || differs(t.Team, e.Team) || differs(t.Class, e.Class):
		return false
	case t.Team != "" && t.Team == e.Team:
		return true
	}
	switch e.Kind {
	case Level:
		return t.reaches(e.Model)
	case Drain:
		// An entry that does not list its replica's models may be about any of them.
		return !t.Confined && (len(e.Models) == 0 || slices.ContainsFunc(e.Models, t.reaches))
	case Burn, Reload:
		return !t.Confined
	}
	return false
}

func (t Traffic) reaches(model string) bool {
	return (t.Model == "" || t.Model == model) && (len(t.TeamModels) == 0 || slices.Contains(t.TeamModels, model))
}
