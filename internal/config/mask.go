package config

import (
	"regexp"
	"strings"
)

// Some punctuation that belongs to a value is hidden from the parser, behind
// code points that Unicode sets aside for a program's internal use.
const (
	maskedOpen  = "\uFDD0"
	maskedClose = "\uFDD1"
	maskedColon = "\uFDD2"
)

var (
	// The braces of ${VAR} would be syntax inside [ ] and { }.
	bracedVariable = regexp.MustCompile(`\$\{([^{}\n"']*)\}`)
	// Inside { }, go-yaml ends a key at the colon of gpu:8000 or llama3:8b,
	// though YAML does so only before a space or after a quoted key.
	innerColon = regexp.MustCompile(`["']:|:+[^\s,\[\]{}]`)

	unmasker = strings.NewReplacer(maskedOpen, "{", maskedClose, "}", maskedColon, ":")
)

func mask(text string) string {
	text = bracedVariable.ReplaceAllString(text, "$$"+maskedOpen+"${1}"+maskedClose)
	return innerColon.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] != ':' {
			return match
		}
		last := len(match) - 1
		return strings.ReplaceAll(match[:last], ":", maskedColon) + match[last:]
	})
}

func unmask(text string) string { return unmasker.Replace(text) }
