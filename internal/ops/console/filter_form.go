package console

type filterForm struct {
	Period, Team, Model field
	From, To            string
	Zone                string
	Kept                []field // the page's own parameters
	Reset               string  // empty if nothing is chosen
}

func newFilterForm(f filter, u user, l links, spec pageSpec) *filterForm {
	if spec.period == "" {
		return nil
	}
	form := &filterForm{From: l.query.Get("from"), To: l.query.Get("to"), Zone: f.times.zone().String()}
	form.Period = field{Name: "period", Label: "Period", Value: f.period}
	if f.period == "" {
		form.Period.Options = []option{{"", "Other dates"}}
		if !f.through.IsZero() { // it is zero if the dates were refused
			form.Period.Options[0].Text = f.dates()
		}
	}
	for _, p := range presets {
		form.Period.Options = append(form.Period.Options, option{p.name, p.title})
	}
	if u.seesFleet() {
		form.Team = choice("team", "Team", f.team, "All teams", u.teamNames()...)
	}
	form.Model = choice("model", "Model", f.model, "All models", u.modelNames()...)
	form.Kept = hiddenFields(withParams(l.selection(), "period", "", "from", "", "to", "", "team", "", "model", ""))
	if len(l.selection()) > 0 {
		form.Reset = spec.path
	}
	return form
}
