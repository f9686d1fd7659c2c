package config

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strconv"
	"strings"
)

// pathSeparator joins keys, since a name may hold a dot.
const pathSeparator = "\n"

// layout is the shape of a file: where its settings are, and how it ends. Comparing
// the layouts of two versions shows whether the newer may have been cut short.
type layout struct {
	lines map[string]int // the line of each key and list item, by its path
	// protective has the values of the settings listed in protections, by path. Others are left out, since they may be secrets.
	protective map[string]string
	// trailing has the digests of the values that the file ends in, with no quote or newline after them, by path.
	trailing map[string]Digest
}

// layoutOf returns the layout of a file that is known to be valid.
func layoutOf(data []byte) layout {
	root, _ := new(reader).parse(data)
	l := layout{lines: map[string]int{}, protective: map[string]string{}, trailing: map[string]Digest{}}
	text := DecodeText(data)
	var walk func(path string, n *node)
	walk = func(path string, n *node) {
		if n == nil {
			return
		}
		if n.kind == scalar {
			l.noteValue(path, strings.TrimSpace(n.text), text)
		}
		for i, item := range n.items {
			l.lines[path+pathSeparator+strconv.Itoa(i)] = item.line
			walk(path+pathSeparator+strconv.Itoa(i), item)
		}
		for _, p := range n.pairs {
			if path == "" && strings.HasPrefix(p.key.text, "x-") {
				continue // it only holds anchors, and is no setting
			}
			l.lines[path+pathSeparator+p.key.text] = p.key.line
			walk(path+pathSeparator+p.key.text, p.value)
		}
	}
	walk("", root.node)
	return l
}

// noteValue goes by the file's text and not by the value's line, since a block scalar starts below its line.
func (l layout) noteValue(path, value, text string) {
	if isProtection(keysOf(path)) {
		l.protective[path] = value
	}
	if before, ends := strings.CutSuffix(text, value); ends && value != "" && strings.TrimRight(before, " \t\n") != before {
		l.trailing[path] = sha256.Sum256([]byte(value))
	}
}

func keysOf(path string) []string { return strings.Split(path, pathSeparator)[1:] }

func parentOf(path string) string { return path[:strings.LastIndex(path, pathSeparator)] }

// lacksEndOf reports whether all that was on an earlier file's last lines has gone.
func (l layout) lacksEndOf(earlier layout) bool {
	lastKept, last := 0, 0
	for path, line := range earlier.lines {
		if _, kept := l.lines[path]; kept {
			lastKept = max(lastKept, line)
		}
		last = max(last, line)
	}
	return lastKept < last
}

// reorders reports whether the settings that an earlier file has too are in another order.
func (l layout) reorders(earlier layout) bool {
	type move struct{ from, to int }
	var moves []move
	for path, from := range earlier.lines {
		if to, kept := l.lines[path]; kept {
			moves = append(moves, move{from, to})
		}
	}
	slices.SortFunc(moves, func(a, b move) int { return cmp.Or(a.from-b.from, a.to-b.to) })
	return !slices.IsSortedFunc(moves, func(a, b move) int { return a.to - b.to })
}

// endsInside reports whether the file's last setting is under a path, so that more of it could have followed.
func (l layout) endsInside(parent string) bool {
	lastInside, last := 0, 0
	for path, line := range l.lines {
		if strings.HasPrefix(path+pathSeparator, parent+pathSeparator) {
			lastInside = max(lastInside, line)
		}
		last = max(last, line)
	}
	return lastInside == last
}
