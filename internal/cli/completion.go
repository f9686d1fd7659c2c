package cli

import (
	"embed"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

//go:embed shells
var scripts embed.FS

// shellWord keeps quoted and escaped spaces within a word, also in a quote that is still open.
var shellWord = regexp.MustCompile(`(?:[^\s"'\\]|\\.|"[^"]*"?|'[^']*'?)+`)

// Completion is the command that prints a shell's script. The script calls it
// back with --line at each Tab, so it stays right when the program is upgraded.
type Completion struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"The shell: ${enum}."`
	Line  string `hidden:"" help:"Print what can end this command line, and not the script."`
}

// Run prints the script, or a candidate and its help on each line. With no candidate, shells offer files.
func (c *Completion) Run(ctx *kong.Context) error {
	if c.Line == "" {
		script, err := scripts.ReadFile("shells/completion." + c.Shell)
		if err == nil {
			_, err = io.WriteString(ctx.Stdout, strings.ReplaceAll(string(script), "PROGRAM", ctx.Model.Name))
		}
		return err
	}
	for _, candidate := range complete(ctx.Model.Node, c.Line) {
		if _, err := fmt.Fprintf(ctx.Stdout, "%s\t%s\n", candidate.word, candidate.help); err != nil {
			return err
		}
	}
	return nil
}

type candidate struct{ word, help string }

func complete(program *kong.Node, line string) []candidate {
	words, begun := shellWord.FindAllString(line, -1), ""
	if last := len(words) - 1; last > 0 && strings.HasSuffix(line, words[last]) {
		words, begun = words[:last], words[last]
	}
	at := position{command: program}
	for _, word := range words[min(1, len(words)):] {
		at.read(word)
	}
	return slices.DeleteFunc(at.candidates(begun), func(c candidate) bool { return !strings.HasPrefix(c.word, begun) })
}

// position is the state of a command line that has been read in part.
type position struct {
	command   *kong.Node
	arguments int        // how many of that command's arguments have been read
	awaiting  *kong.Flag // the flag whose value is the next word
}

func (p *position) read(word string) {
	child := slices.IndexFunc(p.command.Children, func(child *kong.Node) bool { return child.Name == word })
	switch {
	case p.awaiting != nil:
		p.awaiting = nil
	case strings.HasPrefix(word, "-"):
		if flag := p.flag(word); flag != nil && !flag.IsBool() {
			p.awaiting = flag
		}
	case child >= 0:
		p.command = p.command.Children[child]
	default:
		p.arguments++
	}
}

func (p *position) candidates(begun string) (all []candidate) {
	name, _, joined := strings.Cut(begun, "=")
	switch flag := p.flag(name); {
	case p.awaiting != nil:
		return choices("", p.awaiting.Value)
	case joined && flag != nil:
		return choices(name+"=", flag.Value)
	case strings.HasPrefix(begun, "-"):
		for _, flag := range p.flags() {
			all = append(all, candidate{"--" + flag.Name, flag.Help})
		}
	case p.arguments < len(p.command.Positional):
		return choices("", p.command.Positional[p.arguments])
	default:
		for _, child := range p.command.Children {
			all = append(all, candidate{child.Name, child.Help})
		}
	}
	return all
}

func (p *position) flags() []*kong.Flag {
	command := p.command
	if command.DefaultCmd != nil {
		command = command.DefaultCmd
	}
	return slices.Concat(command.AllFlags(true)...)
}

func (p *position) flag(word string) *kong.Flag {
	for _, flag := range p.flags() {
		if word == "--"+flag.Name || word == "-"+string(flag.Short) {
			return flag
		}
	}
	return nil
}

func choices(prefix string, value *kong.Value) (all []candidate) {
	for _, choice := range value.EnumSlice() {
		if choice != "" {
			all = append(all, candidate{word: prefix + choice})
		}
	}
	return all
}
