package induce

import (
	"slices"
	"strings"
)

// A value this long is a passage, and is judged as a block is, wherever it stands.
const shortestPassage = 100

func arePassages(values []string) bool {
	return kindOf(values) == Text && slices.ContainsFunc(values, func(value string) bool { return len(value) >= shortestPassage })
}

// freedomOfValue judges the values of a span or a line by the fixed words before and after them.
func (s *sample) freedomOfValue(label, ending string, values []string, keyed bool) Freedom {
	kind, context := kindOf(values), label+" "+ending
	if len(label) > longestLabel || isInstruction(label) {
		context = lastWords(label, 8) + " " + ending
	}
	surelyVariable := kind == Time || kind == Path || kind == ID || keyed
	switch {
	case arePassages(values):
		return s.freedomOfBlock(label, values, false)
	case kind == Date, len(values) < fewValues && !surelyVariable, kind == Text && areInstructions(values):
		return Stays
	case kind == Path, kind == Time && saysNow.MatchString(label):
		return Free
	case mentionsRights(context), mentionsIdentity(context) && kind != Time:
		return KeepsRole
	case kind == Time, describesSetting(context):
		return Free
	case kind == ID, s.foreign:
		return KeepsRole // under a label that is not known, it may be a customer's number or role
	}
	return Unlabelled
}

// freedomOfBlock judges passages or rows by their heading, which may be empty, and by what they say.
func (s *sample) freedomOfBlock(heading string, values []string, areRows bool) Freedom {
	kind, labelled, orders := kindOf(values), namesData(heading), areInstructions(values)
	switch {
	case kind == Date, len(values) < fewValues && !labelled && kind == Text:
		return Stays
	case !labelled && (orders || namesInstructions(heading)):
		return Stays
	case headsRights(heading), stateRights(values), haveOrdersAtOneEnd(values):
		return KeepsRole
	case labelled && (orders || s.foreign):
		return Unlabelled // it is a project's own rules, unless it is retrieved anew for each request
	case labelled:
		return Free
	case kind != Time && kind != Path && (s.foreign || isForeign(values...)):
		return KeepsRole
	case heading == "" && (areRows || kind != Text), strings.HasPrefix(heading, "<"):
		return Free
	}
	return Unlabelled
}
