package soak

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

const (
	// shortestLevelling is the shortest run in which the caches have filled enough to judge growth.
	shortestLevelling = 3 * time.Minute
	// allowedGrowth is how much a figure may grow from the middle third of a run to the last, on top of its own slack.
	allowedGrowth = 0.1
	// restSlack allows for idle connections to backends and to the ledger, and for fasthttp's idle workers.
	restSlack = 16
)

func (e *evidence) judgeFaults() []verdict {
	return []verdict{
		e.levelsOff("Heap levels off", " MiB", 4, func(s sample) float64 { return s.heap }),
		e.levelsOff("Resident memory levels off", " MiB", 8, func(s sample) float64 { return s.resident }),
		e.levelsOff("Goroutines level off", "", 10, func(s sample) float64 { return s.goroutines }),
		e.levelsOff("Descriptors level off", "", 10, func(s sample) float64 { return s.descriptors }),
		e.atRest(),
		e.nothingHeld(),
		e.endings(),
		e.recordsMatch(),
		e.tokensMatch(),
	}
}

func (e *evidence) nothingHeld() verdict {
	return verdict{Name: "Slots and holds end at zero", Found: fmt.Sprintf("%d left", len(e.held)), Problems: e.held}
}

// levelsOff compares medians, which a fault's burst or a collection does not move. The first third is warm-up.
func (e *evidence) levelsOff(name, unit string, slack float64, figure func(sample) float64) verdict {
	third := len(e.samples) / 3
	if e.duration < shortestLevelling || third == 0 {
		return verdict{Name: name, Skipped: true, Found: fmt.Sprintf("needs a run of %v", shortestLevelling)}
	}
	var medians [3]float64
	for i := range medians {
		values := make([]float64, third)
		for j := range values {
			values[j] = figure(e.samples[i*third+j])
		}
		slices.Sort(values)
		medians[i] = values[third/2]
	}
	c := verdict{Name: name, Found: fmt.Sprintf("%.0f, %.0f, %.0f%s by thirds", medians[0], medians[1], medians[2], unit)}
	if most := medians[1]*(1+allowedGrowth) + slack; medians[2] > most {
		c.failf("the last third is above %.0f%s", most, unit)
	}
	return c
}

func (e *evidence) atRest() verdict {
	c := verdict{Name: "Back at rest", Found: fmt.Sprintf("goroutines %.0f to %.0f, descriptors %.0f to %.0f",
		e.before.goroutines, e.after.goroutines, e.before.descriptors, e.after.descriptors)}
	if e.after.goroutines > e.before.goroutines+restSlack || e.after.descriptors > e.before.descriptors+restSlack {
		c.failf("over %d more than before the traffic", restSlack)
	}
	return c
}

func (e *evidence) endings() verdict {
	c, counts := verdict{Name: "Every call ends clearly"}, map[ending]int{}
	for _, call := range e.calls {
		counts[call.ending]++
		if call.ending == lost {
			c.failf("%s %s: %s", call.task, call.id, call.detail)
		}
	}
	c.Found = fmt.Sprintf("%d answered, %d refused, %d broken, %d left, %d unknown keys",
		counts[answered], counts[refused], counts[broken], counts[left], counts[unknown])
	if counts[answered] < len(e.calls)/4 {
		c.failf("under a quarter were answered, which is too few to prove anything")
	}
	return c
}

func (e *evidence) recordsMatch() verdict {
	c, byTask := verdict{Name: "Records match clients"}, map[string]record{}
	var unheard, unread int
	for _, r := range e.records {
		if _, twice := byTask[r.Task]; twice {
			c.failf("%s has a second record, %s", r.Task, r.ID)
		}
		byTask[r.Task] = r
		if r.Error == "internal_error" {
			c.failf("%s met a fault of the gateway's own", r.ID)
		}
	}
	for _, call := range e.calls {
		r, recorded := byTask[call.task]
		delete(byTask, call.task)
		switch {
		case !recorded && call.ending == left && call.id == "":
			unheard++ // the client may have left before it sent the request
		case !recorded && call.status == http.StatusUnauthorized:
		case !recorded && call.status == http.StatusRequestTimeout:
			unread++ // the wait for its headers ran out, so its team was never known
		case !recorded:
			c.failf("%s %s: %s, status %d, but it has no record", call.task, call.id, call.ending, call.status)
		case !call.agreesWith(r):
			c.failf("%s %s: %s, status %d, but its record %s is %s, status %d", call.task, call.id, call.ending, call.status, r.ID, r.Result, r.Status)
		}
	}
	for _, r := range byTask {
		c.failf("%s is the record of no call", r.ID)
	}
	c.Found = fmt.Sprintf("%d records; none for %d that left with no id and %d that timed out unread", len(e.records), unheard, unread)
	if reached := e.unrecorded(); reached > 0 {
		c.failf("%d requests reached an engine and have no record", reached)
	}
	return c
}

// unrecorded counts the requests that reached an engine and have no record. It asks
// the engines, because a client that left early never learned its request's id.
func (e *evidence) unrecorded() int {
	n := len(e.usage)
	for _, r := range e.records {
		if _, reached := e.usage[r.ID]; reached {
			n--
		}
	}
	return n
}

func (c call) agreesWith(r record) bool {
	if c.ending == left && c.id == "" {
		return true // anything may have happened once it had gone
	}
	if r.ID != c.id || r.Status != c.status {
		return false
	}
	switch c.ending {
	case answered:
		return r.Result == "answered"
	case broken:
		return r.Result == "failed"
	case refused:
		return r.Result == resultOfStatus(c.status, r.Error)
	default:
		return c.ending == left
	}
}

func resultOfStatus(status int, code string) string {
	switch {
	case status == http.StatusTooManyRequests || code == "overloaded":
		return "rejected"
	case status < http.StatusInternalServerError:
		return "invalid"
	}
	return "failed"
}

func (e *evidence) tokensMatch() verdict {
	c := verdict{Name: "Tokens match engines"}
	var recorded, sent tokens
	for _, r := range e.records {
		if r.Result != "answered" {
			continue
		}
		got, want := tokens{r.Prompt, r.Cached, r.Output}, e.usage[r.ID]
		recorded.add(got)
		sent.add(want)
		if got != want {
			c.failf("%s has %+v, %s, and its engine sent %+v", r.ID, got, r.UsageSource, want)
		}
	}
	c.Found = fmt.Sprintf("prompt %d of %d, cached %d of %d, output %d of %d",
		recorded.prompt, sent.prompt, recorded.cached, sent.cached, recorded.output, sent.output)
	return c
}
