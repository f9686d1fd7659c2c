package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Parse reads a command line, in which "help COMMAND" stands for "COMMAND --help".
// Beside an error it returns as much of the line as it understood, or nil.
func Parse(parser *kong.Kong, args []string) (*kong.Context, error) {
	if len(args) > 0 && args[0] == "help" {
		args = slices.Concat(args[1:], []string{"--help"})
	}
	command, err := parser.Parse(args)
	if mistake, ok := errors.AsType[*kong.ParseError](err); ok {
		// An optional flag has "" among its choices, which would only confuse a user.
		return mistake.Context, errors.New(strings.Replace(err.Error(), `must be one of "",`, "must be one of ", 1))
	}
	return command, err
}

// PrintMistake reports wrong usage, and points to the help of the command that was meant.
func PrintMistake(w io.Writer, program string, command *kong.Context, mistake error) {
	meant := program
	if command != nil && command.Selected() != nil {
		meant = command.Selected().FullPath()
	}
	fmt.Fprintf(w, "%s: %v\nRun %s --help for usage.\n", program, mistake, meant)
}
