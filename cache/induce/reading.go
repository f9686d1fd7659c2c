package induce

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// This file reads plain text as a person would at a glance: what kind of value this is, and how a block is set off.

const (
	weekdays = `(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs?)?|Fri|Sat(?:ur)?|Sun)(?:day)?`
	months   = `(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)`
	date     = `(?:` + weekdays + `,? )?(?:\d{4}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{4}|` + months + ` \d\d?,? \d{4}|\d\d? ` + months + `,? \d{4})`
)

var (
	datePattern = regexp.MustCompile(`\b` + date + `\b`)
	wholeDate   = regexp.MustCompile(`^(?:` + date + `|` + weekdays + `)$`)
	clockTime   = regexp.MustCompile(`\d[:：]\d\d|\d[时時点시] ?\d|\b\d\d? ?h ?\d\d\b`)
	timeWord    = regexp.MustCompile(`^(?:\d[\d/.:+TZ-]*(?:st|nd|rd|th)?|` + weekdays + `|` + months + `|[AaPp]\.?[Mm]|UTC|GMT|[A-Z]{1,3}[SDE]T|[年月日时時点分秒]|\d+[년월일시분초]|Uhr)$`)
	path        = regexp.MustCompile(`^(?:~?/|[A-Za-z]:[\\/]|\\\\|\w+://)[^\n]*$`)
)

// findDates returns the spans of a text's first few dates. It looks only near a year, since the pattern is slow.
func findDates(text []byte, most int) (dates []Span) {
	const longestDate = len("Wednesday, September 30, 2026")
	for at := 0; len(dates) < most; {
		year := bytes.Index(text[at:], []byte("20"))
		if year < 0 {
			break
		}
		from, to := max(at, at+year-longestDate), min(len(text), at+year+len("2026-09-30T"))
		at += year + len("20")
		if found := datePattern.FindIndex(text[from:to]); found != nil {
			dates, at = append(dates, Span{from + found[0], from + found[1]}), max(at, from+found[1])
		}
	}
	return dates
}

func isTimeWord(word string) bool { return timeWord.MatchString(word) || isForeignDayOrMonth(word) }

// kindOf returns the kind that all the values have, ignoring empty ones.
func kindOf(values []string) (kind Kind) {
	const longestTime, longestPath = 64, 400
	for _, value := range values {
		var own Kind
		switch {
		case value == "":
			continue
		case len(value) > longestPath || strings.Contains(value, "\n"):
			return Text
		case wholeDate.MatchString(value):
			own = Date
		case path.MatchString(value):
			own = Path
		case len(value) <= longestTime && clockTime.MatchString(value):
			own = Time
		case strings.Trim(value, "0123456789.,+- ") == "":
			own = Number
		case !strings.Contains(value, " ") && strings.ContainsAny(value, "0123456789@"):
			own = ID
		default:
			return Text
		}
		switch {
		case kind == "" || kind == own:
			kind = own
		case (kind == ID || kind == Number) && (own == ID || own == Number):
			kind = ID // an id can happen to have no letter
		default:
			return Text
		}
	}
	if kind == "" {
		return Text
	}
	return kind
}

func hasLetters(text string) bool {
	first := strings.IndexFunc(text, unicode.IsLetter)
	return first >= 0 && strings.LastIndexFunc(text, unicode.IsLetter) > first
}

// isKey reports whether text is the first half of a pair, such as `Branch:` or `<cwd>`.
func isKey(text string) bool {
	text = strings.TrimRight(text, " \"'`*")
	return hasLetters(text) && (strings.HasSuffix(text, "：") || strings.ContainsAny(text[len(text)-1:], ":=>"))
}

// isLiteral reports whether a line is a whole object, as JSON or Python writes one.
func isLiteral(line string) bool {
	line = strings.Trim(line, "[]")
	return (strings.HasPrefix(line, `{"`) || strings.HasPrefix(line, `{'`)) && strings.HasSuffix(line, "}")
}

const notARow = rune(0)

var (
	numberedRow = regexp.MustCompile(`^(?:\d+[.)]|\[\d+\]) `)
	keyedRow    = regexp.MustCompile(`^["']?[\pL_][\pL\d_.' "/()-]{0,40}(?::| =) +\S`)
)

// rowStyle tells the kinds of list and table apart, by how a row starts.
func rowStyle(line string) rune {
	const longestKeyedRow = 120
	switch {
	case strings.HasPrefix(line, "- "), strings.HasPrefix(line, "* "), strings.HasPrefix(line, "|"), strings.HasPrefix(line, "{"):
		return rune(line[0])
	case strings.HasPrefix(line, "• "):
		return '•'
	case numberedRow.MatchString(line):
		return '1'
	case len(line) <= longestKeyedRow && keyedRow.MatchString(line):
		return ':'
	case strings.Count(line, ",")+strings.Count(line, "\t") >= 2 && !strings.Contains(line, ", "):
		return ','
	}
	return notARow
}

var openingTag = regexp.MustCompile(`^(?:<([\w:-]+)(?:\s[^<>]*)?>|\[([\w :-]+)\])$`)

// closes reports whether a line ends what another began.
func closes(line, opening string) bool {
	if tag := openingTag.FindStringSubmatch(opening); tag != nil {
		return line == "</"+tag[1]+">" || tag[2] != "" && (line == "[/"+tag[2]+"]" || line == "[END "+tag[2]+"]")
	}
	isRule := len(line) >= 3 && !hasLetters(line)
	brackets := line == "}" && strings.HasSuffix(opening, "{") || line == "]" && strings.HasSuffix(opening, "[")
	return isRule && strings.HasPrefix(opening, line) || brackets && len(opening) <= longestLabel
}

// isHeading reports whether a line only names what follows it.
func isHeading(line string) bool {
	const mostWords = 8
	titled := strings.HasPrefix(line, "#") || strings.HasSuffix(strings.TrimRight(line, "*"), ":") || strings.HasSuffix(line, "：") ||
		strings.HasPrefix(line, "**") && strings.HasSuffix(line, "**") || line == strings.ToUpper(line) && line != strings.ToLower(line)
	return titled && len(line) <= longestLabel && len(strings.Fields(line)) <= mostWords &&
		!isInstruction(strings.Trim(line, "#* ")) && len(sentences(strings.TrimLeft(line, "#*0123456789. "))) == 1
}

var (
	pointsAhead = regexp.MustCompile(`(?i)[:：]$|\b(?:following|below|these|here (?:is|are))\b`)
	pointsBack  = regexp.MustCompile(`(?i)\b(?:above|preceding)\b|^(?:these|those)\b`)
)

// introduces reports whether a line's last sentence speaks of what follows it.
func introduces(line string) bool {
	all := sentences(line)
	return pointsAhead.MatchString(all[len(all)-1])
}

var sentenceBreak = regexp.MustCompile(`[.!?]["')]? +|[。！？] *|\n+`)

// sentences returns at least one.
func sentences(text string) []string { return sentenceBreak.Split(text, -1) }

func firstWords(text string, n int) string {
	words := strings.Fields(text)
	return strings.Join(words[:min(n, len(words))], " ")
}

func lastWords(text string, n int) string {
	words := strings.Fields(text)
	return strings.Join(words[max(len(words)-n, 0):], " ")
}

// labelWords are the words that a stored label may have.
var labelWords = strings.Fields(`a an and are as at below by for from here in is it its my not now of on or the these this to was with you your
	about account agent answer available balance base based branch cannot caller changes city commits context conversation count current currently customer
	cwd data date day device devices directory doc document documents email env environment facts file files folder following git has history home id
	information instructions knowledge language last leave local located location logged memories memory message model name notes number order orders os
	passages path plan platform primary profile project question recent relevant repository request results retrieved role root search seen session shell
	snapshot source sources started state states status step summary system table taken tasks temporary tenant tier time timestamp timezone today trace turn
	use user version work working workspace`)

// maskedLabel returns the few words that say what a value is. Fixed text can itself hold a value that
// has not changed yet, such as a name, so each word that is not a usual one for a label is masked.
func maskedLabel(fixed string) string {
	const mostWords = 5
	fixed, _, _ = strings.Cut(fixed, "\n")
	words := strings.Fields(lastWords(fixed[strings.LastIndexAny(fixed, ",;")+1:], mostWords))
	for i, word := range words {
		for part := range strings.FieldsFuncSeq(strings.ToLower(word), func(r rune) bool { return unicode.IsPunct(r) || strings.ContainsRune("<>=`|", r) }) {
			if !slices.Contains(labelWords, part) && part != "s" {
				words[i] = "…"
			}
		}
	}
	return strings.Join(slices.Compact(words), " ")
}
