// Package prose writes English for generated prompts: instructions, passages,
// memories and questions, from sentence parts that combine.
package prose

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"strings"
)

//go:embed phrases.txt
var phrasesFile string

// phrases holds the alternatives for each name.
var phrases = parse(phrasesFile)

func parse(file string) map[string][]string {
	byName := map[string][]string{}
	for paragraph := range strings.SplitSeq(strings.TrimSpace(file), "\n\n") {
		heading, body, _ := strings.Cut(paragraph, "\n")
		alternatives := strings.FieldsFunc(body, func(c rune) bool { return c == '\n' || c == '|' })
		byName[strings.TrimSuffix(heading, ":")] = alternatives
	}
	return byName
}

// Write fills in a pattern. «name» becomes one of the phrases under that name in
// phrases.txt, «Name» the same with a capital, and «10-99» a number in that range.
// It panics on an unknown name, since patterns are part of the program.
func Write(r *rand.Rand, pattern string) string {
	var b strings.Builder
	for {
		before, rest, found := strings.Cut(pattern, "«")
		b.WriteString(before)
		if !found {
			return b.String()
		}
		var name string
		name, pattern, _ = strings.Cut(rest, "»")
		b.WriteString(phrase(r, name))
	}
}

func phrase(r *rand.Rand, name string) string {
	lower := strings.ToLower(name)
	if alternatives, ok := phrases[lower]; ok {
		text := Write(r, alternatives[r.IntN(len(alternatives))])
		if name != lower {
			return Capitalize(text)
		}
		return text
	}
	var low, high int
	if _, err := fmt.Sscanf(name, "%d-%d", &low, &high); err != nil {
		panic(fmt.Sprintf("prose: no phrase is named %q", name))
	}
	return fmt.Sprint(low + r.IntN(high-low+1))
}

// Capitalize gives text a capital first letter.
func Capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }
