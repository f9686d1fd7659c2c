package console

import (
	"crypto/rand"
	"net/url"

	lru "github.com/hashicorp/golang-lru/v2"
)

// outcome is what became of an action, for the page that follows it.
type outcome struct {
	Tone   tone
	Text   string
	Notes  []string
	Secret string
	Again  *form // offers once more a button's action that was not carried out

	undone *undone
}

// undone is an action that was not carried out, which the visitor should not have to type again.
type undone struct {
	action  string
	typed   url.Values
	atFault string // a field's name
	status  int    // for the page that shows it, if that is not to be 200
	// offer labels a button that tries it again. It is empty if that would only be refused again.
	offer string
}

// outcomes are each shown once, so that reloading a page repeats neither an action nor a key.
type outcomes struct{ byID *lru.Cache[string, outcome] }

func newOutcomes() *outcomes {
	byID, _ := lru.New[string, outcome](256) // fails only for a size below 1
	return &outcomes{byID}
}

// put returns the address of a page that will show the outcome.
func (o *outcomes) put(result outcome, page string) string {
	id := rand.Text()
	o.byID.Add(id, result)
	back, _ := url.Parse(localPath(page)) // it has just been parsed
	to := address(back.Path, changed(back.Query(), "done", id))
	if result.undone != nil {
		to += "#outcome" // its form may be far down the page
	}
	return to
}

func (o *outcomes) take(id string) *outcome {
	if found, ok := o.byID.Peek(id); ok && o.byID.Remove(id) {
		return &found
	}
	return nil
}

// showOutcome puts an outcome at the top of the page, or in its form if that is to be filled in again.
func (v *visit) showOutcome(p *page, o *outcome) {
	if p.Outcome = o; o == nil || o.undone == nil {
		return
	}
	u := o.undone
	if u.status != 0 {
		p.status = u.status
	}
	for _, pane := range p.Panels {
		if f := pane.Form; f != nil && f.Action == actionsPath+u.action {
			f.refill(u.typed, u.atFault)
			if p.Outcome, f.Outcome = nil, o; f.Upload {
				o.Notes = append([]string{"Choose the file again. The rest is as you typed it."}, o.Notes...)
			}
			return
		}
	}
	if u.offer != "" && v.mayChange() {
		o.Again = v.action(u.action, u.offer, hiddenFields(changed(u.typed, "back", "", "once", ""))...)
	}
}
