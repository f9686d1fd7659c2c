package cache

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/sluice-gateway/sluice/internal/wire"
)

// Parting is where a second prompt first differs from a first, and what that
// costs it. Its counts are estimates.
type Parting struct {
	Where         string // empty if the second only repeats or goes on from the first
	First, Second string // what each has there
	Cause         Cause  // empty if what differs is new text, which no cache could hold
	Lines         []Pattern

	Tokens, Shared, Lost int // of the second
}

// Compare finds where two prompts part. Unlike a Diagnoser it has both at hand,
// and takes them to be related.
func Compare(first, second *wire.Request, rates TokenRates) Parting {
	a, b := newComparand(first, rates), newComparand(second, rates)
	p := Parting{Tokens: b.Tokens()}
	// changedEnd is the end of the items that count as lost though they have changed.
	var changedEnd int
	switch at := commonItems(a.items, b.items); {
	case first.Model != second.Model:
		p.Where, p.First, p.Second, p.Cause = "the model", first.Model, second.Model, ModelSwitched
	case a.salt != b.salt:
		p.Where, p.Cause = "cache_salt", NewPrompt
		return p
	case a.settings != b.settings:
		p.Where, p.Cause = "the chat template's arguments", SystemChanged
	case at < max(a.systemEnd, b.systemEnd):
		p.partInSystem(a, b, rates)
		changedEnd = b.systemEnd
	case at < max(a.toolsEnd, b.toolsEnd):
		p.partInTools(a, b, at, rates)
		changedEnd = b.toolsEnd
	case at < min(len(a.items), len(b.items)):
		p.Where = fmt.Sprintf("message %d after the system text", at-b.toolsEnd+1)
		p.quote(a.message(at), b.message(at), b.tokensBefore(at), rates)
		// A message that is mostly the same after it parts has only had a value changed.
		was, now := a.message(at), b.message(at)
		if p.Cause = HistoryRewritten; 2*(commonEnds(was, now)-commonPrefix(was, now)) > len(now) {
			if changedEnd = at + 1; changedEnd == len(a.items) {
				p.Cause = Volatile
			}
		}
	default:
		p.Shared = b.tokensBefore(at)
		return p
	}
	for i := len(b.items); i > changedEnd; i-- {
		if slices.ContainsFunc(a.items, func(it item) bool { return it.hash == b.items[i-1].hash }) {
			changedEnd = i
		}
	}
	if p.Lost = max(b.tokensBefore(changedEnd)-p.Shared, 0); p.Lost == 0 && p.Cause == HistoryRewritten {
		p.Cause = ""
	}
	return p
}

type comparand struct {
	*Fingerprint
	prompt *wire.Prompt
}

func newComparand(r *wire.Request, rates TokenRates) comparand {
	c := comparand{new(Fingerprint), &r.Prompt}
	c.Take(r, Scope{}, rates)
	return c
}

func commonItems(a, b []item) (n int) {
	for n < min(len(a), len(b)) && a[n].hash == b[n].hash {
		n++
	}
	return n
}

// message returns the text of the turn that is item i.
func (c comparand) message(i int) []byte {
	m := c.prompt.Messages[i-len(c.prompt.Tools)]
	return slices.Concat(m.Before, m.Content, m.After)
}

// tool returns the text of item i, if that is a tool.
func (c comparand) tool(i int) []byte {
	if i >= c.toolsEnd {
		return nil
	}
	return c.prompt.Tools[i-c.systemEnd].Text
}

func (p *Parting) partInSystem(a, b comparand, rates TokenRates) {
	was, now := readSystemText(a.prompt.System()), readSystemText(b.prompt.System())
	at := commonPrefix(was.escaped, now.escaped)
	number, start := 0, 0
	for line, ending := range splitLines(now.escaped) {
		if number++; start+len(line)+len(ending) > at || ending == nil {
			break
		}
		start += len(line) + len(ending)
	}
	lineAt := func(text []byte) []byte {
		end, _ := endOfLine(text[start:])
		return unescape(text[start : start+end])
	}
	p.Where, p.Cause = fmt.Sprintf("line %d of the system text", number), SystemChanged
	p.quote(lineAt(was.escaped), lineAt(now.escaped), int(float64(start)*rates.PerByte), rates)
	diff := compareSystems(&was, &now)
	for _, change := range diff.changes {
		if change.plainlyVolatile() {
			p.Lines = append(p.Lines, change.pattern)
		}
	}
	if diff.buried || len(p.Lines) > 0 {
		p.Cause = Volatile
	}
}

func (p *Parting) partInTools(a, b comparand, at int, rates TokenRates) {
	p.Where = fmt.Sprintf("tool %d", at-b.systemEnd+1)
	p.quote(a.tool(at), b.tool(at), b.tokensBefore(at), rates)
	namesA, formsA := describeTools(a.prompt.Tools)
	namesB, formsB := describeTools(b.prompt.Tools)
	p.Cause = toolDifference(origin{toolNames: short(namesA), toolForms: short(formsA)}, origin{toolNames: short(namesB), toolForms: short(formsB)})
}

// quote takes excerpts from about where two texts part, which follow so many equal tokens.
func (p *Parting) quote(a, b []byte, before int, rates TokenRates) {
	const lead, length = 48, 120
	at := commonPrefix(a, b)
	p.Shared = before + int(float64(at)*rates.PerByte)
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
	p.First, p.Second = excerpt(a), excerpt(b)
}
