package answers

import "regexp"

// alternative is a way to write moved text that the gateway could have had. It edits what the gateway wrote.
type alternative struct {
	name    string
	find    *regexp.Regexp
	replace string
}

var tagged = regexp.MustCompile(`(?s)^<(\w*context)>\n(.*)\n</\w*context>\n\n(?:The user says:\n\n)?(.*)$`)

var alternatives = []alternative{
	{"after the question", tagged, "$3\n\n<$1>\n$2\n</$1>"},
	{"with no wrapper", tagged, "$2\n\n$3"},
}

func (a alternative) applyTo(prompts []prompt) []prompt {
	edited := make([]prompt, len(prompts))
	for i, p := range prompts {
		edited[i] = p.edited(func(text string) string { return a.find.ReplaceAllString(text, a.replace) })
	}
	return edited
}
