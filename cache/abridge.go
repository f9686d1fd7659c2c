package cache

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A line that changes can also say who a prompt is about. So while it is only Seen, just the
// labels of its values are stored. A rule has to match exactly, and is stored whole.
const (
	// omission stands in a pattern's fixed text for the words that were left out.
	omission = "{…}"

	// These bound what a label may have besides commonWords.
	mostOwnWords = 2
	mostOwnBytes = 20
	// shortestLabel is how many bytes of words a rule needs, so as not to match other lines.
	shortestLabel = 4
)

var (
	labelWord = regexp.MustCompile(`[\pL\pM]+`)

	// commonWords are usual in labels, and say nothing of anybody.
	commonWords = slices.Concat(passingWords, strings.Fields(`
		a an and are as at for in is it of on s the this to was you your
		current currently today day local server system zone timezone utc started generated updated created last
		id uuid number user customer account tenant session conversation order ticket build version
		aktuelle aktuelles datum uhrzeit zeit fecha hora heure`))
)

// abridged returns the pattern with only the label before each value, and whether that is enough to recognise the line by.
func (p Pattern) abridged() (short Pattern, recognisable bool) {
	short = Pattern{Fixed: slices.Clone(p.Fixed), Slots: p.Slots}
	for i, piece := range p.Fixed {
		from, to := 0, len(piece)
		if i > 0 {
			from = commonOpening(piece)
		}
		if i < len(p.Slots) {
			to = labelStart(piece)
		}
		if from < to {
			short.Fixed[i] = piece[:from] + omission + piece[to:]
		}
	}
	kept := labelWord.FindAllString(strings.Join(short.Fixed, " "), -1)
	return short, slices.Equal(short.Fixed, p.Fixed) || len(strings.Join(kept, "")) >= shortestLabel
}

func isCommon(word string) bool { return slices.Contains(commonWords, strings.ToLower(word)) }

// commonOpening measures the start of text that has only common words.
func commonOpening(text string) int {
	for _, at := range labelWord.FindAllStringIndex(text, -1) {
		if !isCommon(text[at[0]:at[1]]) {
			return at[0]
		}
	}
	return len(text)
}

// labelStart finds the label that text ends in. It reads back to the start of the
// clause, and stops early at a word that may be a name or that is one too many.
func labelStart(text string) int {
	words := labelWord.FindAllStringIndex(text, -1)
	// A short key, as in "Workspace: ", opens with a capital that does not make it a name.
	isKey := endsInKey(text) && len(words) <= mostOwnWords
	ownWords, ownBytes, next := 0, 0, len(text)
	for i, at := range slices.Backward(words) {
		word := text[at[0]:at[1]]
		if strings.ContainsAny(text[at[1]:next], ",;.!?|()，；。、") {
			return at[1]
		}
		if !isCommon(word) {
			ownWords, ownBytes = ownWords+1, ownBytes+len(word)
			mayBeName := strings.ContainsFunc(word, unicode.IsUpper) && (i > 0 || !isKey)
			if mayBeName || ownWords > mostOwnWords || ownBytes > mostOwnBytes {
				return at[1]
			}
		}
		next = at[0]
	}
	return 0
}

// quoteFixed returns a regular expression for a piece of a pattern's fixed text.
func quoteFixed(piece string) string {
	return strings.ReplaceAll(regexp.QuoteMeta(piece), regexp.QuoteMeta(omission), ".*")
}
