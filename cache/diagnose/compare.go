package diagnose

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/internal/overlap"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// Divergence is where a second prompt first differs from a first, and what that
// costs it. Its counts are estimates.
type Divergence struct {
	Where         string // empty if the second only repeats or goes on from the first
	First, Second string // what each has there
	Cause         Cause  // empty if what differs is new text, which no cache could hold
	Finding       string // as in a Miss's Line
	Lines         []cache.Pattern

	// These count the second prompt's tokens: all, those before the difference, and those that it costs.
	Tokens, Shared, Lost int
}

// Compare finds where two prompts first differ. Unlike a Diagnoser it has both at hand,
// and takes them to be related.
func Compare(first, second *wire.Request, rates cache.TokenRates) Divergence {
	a, b := newComparedPrompt(first, rates), newComparedPrompt(second, rates)
	d := Divergence{Tokens: b.Tokens(), Finding: NoTemplate}
	// changedEnd is the end of the items that count as lost though they have changed.
	var changedEnd int
	switch at := commonItems(a.Items, b.Items); {
	case first.Model != second.Model:
		d.Where, d.First, d.Second, d.Cause = "the model", first.Model, second.Model, ModelSwitched
	case a.Salt != b.Salt:
		d.Where, d.Cause = "cache_salt", NewPrompt
		return d
	case a.Settings != b.Settings:
		d.Where, d.Cause, d.Finding = "the chat template's arguments", SystemChanged, ChatArguments
	case at < max(a.SystemEnd, b.SystemEnd):
		d.inSystem(a, b, rates)
		changedEnd = b.SystemEnd
	case at < max(a.ToolsEnd, b.ToolsEnd):
		d.inTools(a, b, at, rates)
		changedEnd = b.ToolsEnd
	case at < min(len(a.Items), len(b.Items)):
		d.Where = fmt.Sprintf("message %d after the system text", at-b.ToolsEnd+1)
		d.quote(a.message(at), b.message(at), b.TokensBefore(at), rates)
		// A message that is mostly the same after the difference has only had a value changed.
		was, now := a.message(at), b.message(at)
		d.Cause = HistoryRewritten
		if 2*(overlap.Ends(was, now)-overlap.Prefix(was, now)) > len(now) {
			changedEnd = at + 1
			if changedEnd == len(a.Items) {
				d.Cause = Volatile
			}
		}
	default:
		d.Shared = b.TokensBefore(at)
		return d
	}
	for i := len(b.Items); i > changedEnd; i-- {
		if slices.ContainsFunc(a.Items, func(it cache.Item) bool { return it.Hash == b.Items[i-1].Hash }) {
			changedEnd = i
		}
	}
	d.Lost = max(b.TokensBefore(changedEnd)-d.Shared, 0)
	if d.Lost == 0 && d.Cause == HistoryRewritten {
		d.Cause = ""
	}
	return d
}

// comparedPrompt is one of the two prompts that Compare is given.
type comparedPrompt struct {
	*cache.Fingerprint
	prompt *wire.Prompt
}

func newComparedPrompt(r *wire.Request, rates cache.TokenRates) comparedPrompt {
	c := comparedPrompt{new(cache.Fingerprint), &r.Prompt}
	c.Take(r, cache.Scope{}, rates)
	return c
}

func commonItems(a, b []cache.Item) (n int) {
	for n < min(len(a), len(b)) && a[n].Hash == b[n].Hash {
		n++
	}
	return n
}

// message returns the text of the turn that is item i.
func (c comparedPrompt) message(i int) []byte {
	m := c.prompt.Messages[i-len(c.prompt.Tools)]
	return slices.Concat(m.Before, m.Content, m.After)
}

// tool returns the text of item i, if that is a tool.
func (c comparedPrompt) tool(i int) []byte {
	if i >= c.ToolsEnd {
		return nil
	}
	return c.prompt.Tools[i-c.SystemEnd].Text
}

func (d *Divergence) inSystem(a, b comparedPrompt, rates cache.TokenRates) {
	diff := cache.DiffSystems(a.prompt.System(), b.prompt.System())
	d.Where, d.Cause, d.Lines = fmt.Sprintf("line %d of the system text", diff.Line), SystemChanged, diff.Patterns
	d.quote(diff.First, diff.Second, int(float64(diff.Offset)*rates.PerByte), rates)
	if diff.Volatile {
		d.Cause = Volatile
	}
}

func (d *Divergence) inTools(a, b comparedPrompt, at int, rates cache.TokenRates) {
	d.Where = fmt.Sprintf("tool %d", at-b.SystemEnd+1)
	d.quote(a.tool(at), b.tool(at), b.TokensBefore(at), rates)
	namesA, formsA := describeTools(a.prompt.Tools)
	namesB, formsB := describeTools(b.prompt.Tools)
	d.Cause = toolDifference(preamble{toolNames: shortHash(namesA), toolForms: shortHash(formsA)}, preamble{toolNames: shortHash(namesB), toolForms: shortHash(formsB)})
}

// quote takes excerpts from about where two texts first differ. The texts follow so many equal tokens.
func (d *Divergence) quote(a, b []byte, before int, rates cache.TokenRates) {
	const lead, length = 48, 120
	at := overlap.Prefix(a, b)
	d.Shared = before + int(float64(at)*rates.PerByte)
	excerpt := func(text []byte) string {
		from := max(at-lead, 0)
		to := min(from+length, len(text))
		quoted := string(bytes.ToValidUTF8(text[from:to], nil))
		if from > 0 {
			quoted = "…" + quoted
		}
		if to < len(text) {
			quoted += "…"
		}
		return quoted
	}
	d.First, d.Second = excerpt(a), excerpt(b)
}
