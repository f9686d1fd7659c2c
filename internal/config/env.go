package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	// variable matches the escape $${, a well-formed ${VAR}, or any other ${.
	variable = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?`)
	braced   = regexp.MustCompile(`\$\{([^{}\n"']*)\}`)
	unmasker = strings.NewReplacer("\uFDD0", "{", "\uFDD1", "}")
)

// maskVariables hides the braces of each ${VAR} from the parser, to which they
// would be syntax inside [ ] and { }. Their stand-ins are two of the code
// points that Unicode sets aside for a program's internal use.
func maskVariables(text string) string {
	return braced.ReplaceAllString(text, "$$\uFDD0${1}\uFDD1")
}

func unmaskVariables(text string) string { return unmasker.Replace(text) }

// expand replaces each ${VAR} in one scalar. It runs after parsing and does not
// look at what it inserts, so a variable's value is never syntax.
func expand(text string) (string, []error) {
	var errs []error
	expanded := variable.ReplaceAllStringFunc(text, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			errs = append(errs, errors.New("has a malformed variable; write ${NAME} with no default, or $${ for a literal ${"))
			return ""
		}
		name := match[len("${") : len(match)-len("}")]
		value, ok := os.LookupEnv(name)
		if !ok {
			errs = append(errs, fmt.Errorf("uses ${%s}, which is not set; set it in the gateway's environment", name))
		}
		// A variable filled from a file often ends in a newline.
		return strings.TrimRight(value, "\r\n")
	})
	return expanded, errs
}
