package soak

import "fmt"

const leastAvailability = 0.999

func (e *evidence) judgeHostile() []verdict {
	checks := []verdict{e.othersAreServed(), e.staysUnderCap(), e.outcomesAreBounded(), e.atRest(), e.nothingHeld(), e.endings(), e.recordsMatch(), e.tokensMatch()}
	for i := range checks {
		checks[i].Name = "Hostile team: " + checks[i].Name
	}
	return checks
}

func (e *evidence) othersAreServed() verdict {
	c := verdict{Name: "Other teams are served"}
	var unserved []call
	calls := 0
	for _, call := range e.calls {
		if call.team == hostileTeam {
			continue
		}
		calls++
		if call.ending != answered {
			unserved = append(unserved, call)
		}
	}
	availability := 1 - float64(len(unserved))/float64(max(calls, 1))
	c.Found = fmt.Sprintf("%.3f%%: %d of %d calls failed, beside %d of the hostile team's", 100*availability, len(unserved), calls, len(e.calls)-calls)
	if availability < leastAvailability {
		for _, call := range unserved {
			c.failf("%s %s: %s, status %d %s", call.task, call.id, call.ending, call.status, call.detail)
		}
	}
	return c
}

func (e *evidence) staysUnderCap() verdict {
	var peak float64
	for _, s := range e.samples {
		peak = max(peak, s.resident)
	}
	c := verdict{Name: "Memory stays under its cap", Skipped: e.memoryCap == 0, Found: fmt.Sprintf("%.0f MiB at most, of %d", peak, e.memoryCap>>20)}
	if !c.Skipped && peak > float64(e.memoryCap>>20) {
		c.failf("it is over the cap")
	}
	return c
}

func (e *evidence) outcomesAreBounded() verdict {
	posts := e.outcomes
	c := verdict{Name: "Its outcomes are bounded", Found: fmt.Sprintf("%d posts taken, %d refused", posts.taken, posts.refused)}
	if posts.refused < posts.taken || posts.other > 0 {
		c.failf("most should get a 429, and %d got neither that nor a 200", posts.other)
	}
	return c
}
