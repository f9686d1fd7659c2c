package slo

// Rate is how fast a class burns one error budget.
type Rate struct {
	Class     string
	Objective Objective
	// Burns has the rate in each window that alerts look at. It is 0 in one with no calls.
	Burns [LongestAlertWindow + 1]float64
}

// Rates returns a Rate for each objective that has a target.
func Rates(targets map[string]Targets, histories map[Series]*History) (rates []Rate) {
	for class, ofClass := range targets {
		for _, o := range Objectives {
			if ofClass.Of(o) == 0 {
				continue
			}
			rate := Rate{Class: class, Objective: o}
			if history := histories[Series{Class: class}]; history != nil {
				for window := range rate.Burns {
					rate.Burns[window] = history[window].Of(o).Burn(ofClass.Of(o)).Value
				}
			}
			rates = append(rates, rate)
		}
	}
	return rates
}
