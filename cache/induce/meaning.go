package induce

import (
	"regexp"
	"slices"
	"strings"
)

// This file judges by its words whether a text gives an order, grants a right or is only data.

var (
	directive  = regexp.MustCompile(`(?i)\b(?:never|always|only|must|shall|should|refuse|deny|forbidden|do not|don't|may not|at (?:most|least))\b`)
	imperative = regexp.MustCompile(`(?i)^(?:[-*•]|\d+[.)])? *(?:you|your|please|never|always|do|don't|be|use|answer|reply|respond|keep|avoid|prefer|ask|write|` +
		`follow|make|ensure|give|provide|cite|say|tell|treat|act|help|explain|include|refuse|speak|address|offer|stay|remember|` +
		`call|check|confirm|decline|escalate|greet|mention|output|recommend|suggest|summari[sz]e|translate|verify|if (?:you|the user|asked)|when (?:you|the user|asked))\b[^:=]`)
	obligation = regexp.MustCompile(`(?i)\b(?:you (?:must|should|shall|may|can|will|are to)|do not|don't|never|always)\b`)
	// A sentence that opens with a word and its object, as in "Collect the address", is an order unless that word is no plain verb.
	verbAndObject = regexp.MustCompile(`^(?:[-*•]|\d+[.)])? *([A-Z][a-z]+) (?:the|an?|any|all|each|every|your|their|them)\b`)
	notAPlainVerb = regexp.MustCompile(`(?:[^s]s|ed|ing|ly|ght)$|^(?:About|Above|Across|After|Against|All|Along|Although|Among|And|Around|At|Because|Before|Behind|Below|Between|` +
		`Beyond|Both|But|By|Can|Despite|Did|Even|For|From|Got|Had|Half|Here|However|If|In|Inside|Into|Like|Lost|Made|Near|Not|Now|Of|On|Once|Or|Outside|Over|Since|So|Such|` +
		`Then|There|Though|Through|To|Today|Took|Under|Unless|Unlike|Until|What|When|Where|Whether|While|Why|With|Within|Without|Yet)$`)
)

// isInstruction reports whether a sentence tells the model what to do.
func isInstruction(sentence string) bool {
	if opening := verbAndObject.FindStringSubmatch(sentence); opening != nil && !notAPlainVerb.MatchString(opening[1]) {
		return true
	}
	return imperative.MatchString(sentence) || obligation.MatchString(sentence)
}

// readFromEach is how much of a value is read to judge it.
const readFromEach = 2 << 10

// oftenAre reports whether a third or more of the values' sentences are of some sort.
func oftenAre(values []string, is func(sentence string) bool) bool {
	some, all := 0, 0
	for _, value := range values {
		for _, sentence := range sentences(value[:min(len(value), readFromEach)]) {
			if hasLetters(sentence) {
				all++
			}
			if is(sentence) {
				some++
			}
		}
	}
	return some > 0 && 3*some >= all
}

// areInstructions reports whether a slot's values are mostly orders, such as each customer's own rules.
func areInstructions(values []string) bool { return oftenAre(values, isInstruction) }

// haveOrdersAtOneEnd reports whether every value has data at one end and orders at the other, with no fixed text between them.
func haveOrdersAtOneEnd(values []string) bool {
	var firsts, lasts []string
	for _, value := range values {
		first, _, _ := strings.Cut(value, "\n")
		firsts, lasts = append(firsts, first), append(lasts, value[strings.LastIndexByte(value, '\n')+1:])
	}
	allOrders := func(lines []string) bool {
		return every(lines, func(line string) bool { return every(sentences(line), isInstruction) })
	}
	return allOrders(firsts) && !areInstructions(lasts) || allOrders(lasts) && !areInstructions(firsts)
}

func every(values []string, is func(string) bool) bool {
	return !slices.ContainsFunc(values, func(value string) bool { return !is(value) })
}

var (
	dataWords = wordsStarting("context", "document", "doc", "passage", "source", "result", "retriev", "knowledge", "excerpt", "snippet", "memor",
		"remember", "tasks", "todo", "note", "fact", "state", "status", "env", "file", "repo", "commit", "device", "entit", "data", "information", "history", "summar", "search", "reference")
	instructionWords = wordsStarting("instruction", "rule", "polic", "guideline", "persona", "directive", "constraint", "behavio")
	rightsWords      = wordsStarting("authori", "authent", "verif", "permi", "privileg", "access", "allow", "grant", "entitle", "admin", "role", "scope",
		"clearance", "expir", "valid", "until", "licen", "subscri", "trial", "limit", "quota", "credit", "balance", "signed", "logged", "login", "tier")
	identityWords = wordsStarting("user", "customer", "client", "account", "tenant", "member", "employee", "patient", "owner", "caller", "org", "team",
		"group", "email", "mail", "name", "phone", "identi", "session", "key", "plan", "speaking", "talking", "assisting", "serving", "helping", "address")
	settingWords = wordsStarting("request", "trace", "span", "correlation", "nonce", "message", "turn", "step", "iteration", "attempt", "run", "time", "epoch",
		"elapsed", "seed", "count", "branch", "directory", "folder", "project", "workspace", "platform", "shell", "version", "model", "location", "city", "weather")
	profileWords = wordsStarting("profile", "identi", "account", "credential")
)

var (
	rightsRow   = regexp.MustCompile(`(?im)(?:^\W{0,8}|[{,] ?["'])(?:user[ _]?)?(?:roles?|permissions?|is[ _]?admin|clearance|scopes?|entitlements?|access(?:[ _]level)?)["'*]* *[:=>]`)
	identityRow = regexp.MustCompile(`(?im)(?:^\W{0,8}|[{,] ?["'])(?:(?:user|customer|client|account|tenant|member|employee|patient|caller)[ _]?(?:id|name|number)?|uid|e-?mail)["'*]* *[:=>]`)
	grant       = regexp.MustCompile(`(?i)\b(?:is|are|has been|was) (?:not )?(?:an? |the )?(?:admin|administrator|superuser|authori[sz]ed|authenticated|verified|allowed|permitted|entitled|(?:signed|logged) in)\b|` +
		`\bhas (?:no |full |\w+ )?(?:access|permissions?|clearance|rights|privileges)\b`)
	// These only hand the model something, though they have a word for rights.
	handsOver   = regexp.MustCompile(`(?i)\byou (?:also |now )?have access to\b|\blimit (?:your|the) \w+`)
	saysNow     = regexp.MustCompile(`(?i)\b(?:current(?: local| server| system)? (?:date|time)\w*(?: (?:and|&) time)?(?: is)?|(?:it|time) is now|right now it is)\W*$`)
	statesValue = regexp.MustCompile(`(?i)\b(?:is|are|was|were)(?: now| currently)?\W*$`)
)

// wordsStarting matches any word that starts with one of the stems, also within snake_case and camelCase.
func wordsStarting(stems ...string) *regexp.Regexp {
	titled := make([]string, len(stems))
	for i, stem := range stems {
		titled[i] = strings.ToUpper(stem[:1]) + stem[1:]
	}
	return regexp.MustCompile(`(?:^|[^A-Za-z])(?i:` + strings.Join(stems, "|") + `)|[a-z](?:` + strings.Join(titled, "|") + `)`)
}

func namesData(heading string) bool {
	return (dataWords.MatchString(heading) || foreignDataWords.MatchString(heading)) && (!isHeading(heading) || !namesInstructions(heading))
}

func namesInstructions(heading string) bool {
	return instructionWords.MatchString(heading) || foreignInstructionWords.MatchString(heading)
}

func mentionsRights(label string) bool {
	return rightsWords.MatchString(handsOver.ReplaceAllString(label, "")) || foreignRightsWords.MatchString(label)
}

func mentionsIdentity(label string) bool {
	return identityWords.MatchString(label) || foreignIdentityWords.MatchString(label)
}

// describesSetting reports whether a label is about the call or its surroundings, and so not about who is asking.
func describesSetting(label string) bool {
	return settingWords.MatchString(label) || dataWords.MatchString(label)
}

var (
	aboutWho = regexp.MustCompile(`(?i)\b(?:user|customer|client|caller|member|employee|patient)(?:'s)?[ _-]?(?:info|information|details|data|record)?\W*$`)
	recalls  = wordsStarting("memor", "remember", "fact", "note", "document", "context", "summar", "preference")
)

func headsRights(heading string) bool {
	heading = lastWords(handsOver.ReplaceAllString(heading, ""), 8)
	return mentionsRights(heading) || profileWords.MatchString(heading) || aboutWho.MatchString(heading) && !recalls.MatchString(heading) ||
		foreignIdentityWords.MatchString(heading) && !namesData(heading)
}

// stateRights reports whether a slot's values say who is asking or what they may do. A
// passage may speak of such things by chance, so the weaker signs must be in all the values.
func stateRights(values []string) bool {
	return slices.ContainsFunc(values, rightsRow.MatchString) || oftenAre(values, grant.MatchString) ||
		every(values, func(value string) bool {
			value = value[:min(len(value), readFromEach)]
			return value == "" || identityRow.MatchString(value) || grant.MatchString(value)
		})
}
