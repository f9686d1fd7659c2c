package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// variable matches the escape $${, a well-formed ${VAR}, or any other ${.
var variable = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\})?`)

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
