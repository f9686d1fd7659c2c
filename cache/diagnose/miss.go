package diagnose

// blame is a cause, and the line at fault if there is one to name.
type blame struct {
	cause Cause
	line  string // as in a Miss
	// template is set if a template is at fault, by not being applied.
	template bool
}

// Miss is a diagnosis.
type Miss struct {
	Cause Cause
	// Line names the learned templates that would have prevented the miss, as [Shares] reads them. Failing that,
	// it is the id of the first line that changed, if that is the cause and it is short, or a finding such as [NoTemplate].
	Line string
	Lost int // the uncached tokens that would have hit but for the cause
}

// Report is what the engine reported of a prompt, and how its cache works.
type Report struct {
	Prompt, Cached int // tokens
	// Block is the unit of the engine's cache, and Shortest the least that it caches, in tokens.
	Block, Shortest int
	// Elsewhere is the most that another replica should have held, by estimate.
	Elsewhere int
}

const (
	// noise is what a chat template's own tokens and a part-filled block can come to.
	noise = 32
	// shortPrompt is too little for a miss to matter on any engine.
	shortPrompt = 64
)

// Diagnose compares what a prompt had in common with earlier ones against what the engine reported.
func (d *Diagnoser) Diagnose(o *Observation, report Report) Miss {
	d.rememberCounts(o, report)
	miss := o.worstMiss(report)
	switch {
	case miss.Line != "" || !miss.Cause.hasFinding():
	case o.examined:
		miss.Line = NoTemplate
	default:
		miss.Line = NotStandardized
	}
	return miss
}

func (o *Observation) worstMiss(report Report) Miss {
	switch {
	case report.Cached == 0 && report.Prompt < max(shortPrompt, report.Block, report.Shortest):
		return Miss{Cause: TooShort}
	case o.continued && report.Cached == 0:
		return Miss{Cause: Unknown}
	case o.continued:
		return Miss{}
	}
	s := calibration{Report: report, perEstimate: float64(report.Prompt) / float64(max(o.tokens, 1)), slack: max(noise, report.Block)}
	here, anywhere := s.of(o.here), s.of(o.anywhere)

	worst := Miss{Cause: o.blame.cause, Line: o.blame.line, Lost: s.gap(anywhere, s.of(position{estimate: o.potential}))}
	if o.blame.template {
		// An operator decides by this figure, so it leaves out all that the engine did hit.
		worst.Lost = min(worst.Lost, s.gap(report.Cached, s.of(position{estimate: o.potential})))
	}
	moved := Miss{Cause: RoutedAway, Lost: s.gap(here, anywhere)}
	if report.Elsewhere <= o.here.estimate {
		moved.Cause = Evicted // the other replica had lost it, so there was no reason to route there
	}
	for _, miss := range [...]Miss{moved, {Cause: Evicted, Lost: s.shortfall(o.here)}} {
		if miss.Lost > worst.Lost {
			worst = miss
		}
	}
	switch {
	case worst.Lost > 0:
		return worst
	case o.familiar && report.Cached > 0 && anywhere >= shortPrompt || 2*report.Cached >= report.Prompt:
		return Miss{}
	}
	return Miss{Cause: NewPrompt}
}

// calibration converts estimated positions in a prompt to the scale of the engine's counts. Tools
// and prose differ in tokens per byte, so an estimate can be a quarter out.
type calibration struct {
	Report
	perEstimate float64
	slack       int
}

// of returns a position in the engine's tokens.
func (s calibration) of(p position) int {
	if p.reported > 0 {
		return min(p.reported, s.Prompt)
	}
	return int(float64(p.estimate) * s.perEstimate)
}

// gap returns the tokens lost between two positions, unless the engine hit beyond the first after all.
func (s calibration) gap(from, to int) int {
	if s.Cached > from+from/6+s.slack {
		// The text after both positions is shorter than that before, and so is the error of its estimate.
		if rest := s.Prompt - to; s.Prompt-s.Cached <= rest+rest/3+s.slack {
			return 0
		}
		from = s.Cached
	}
	if lost := min(to-from, s.Prompt-s.Cached); lost > s.slack {
		return lost
	}
	return 0
}

// shortfall returns by how much the engine's hit fell short of a position, if it plainly did.
func (s calibration) shortfall(p position) int {
	// An estimate alone proves little: a tail of digits can have three times the tokens for its bytes.
	expected := s.of(p)
	doubt := expected * 3 / 4
	switch {
	case p.reported > 0:
		doubt = expected / 50
	case p.hit > expected/4:
		expected = min(expected, p.hit)
		doubt = expected * 3 / 10
	}
	if s.Cached >= expected-doubt-s.slack-noise {
		return 0
	}
	return expected - s.Cached
}
